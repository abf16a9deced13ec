"""A stand-in for one bucket of Amazon S3, with the rules of Amazon's that SeaweedFS does not have."""

import re
from base64 import b64encode
from hashlib import md5
from typing import NamedTuple

from aiohttp import web

BLOCKS = ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets")


class Version(NamedTuple):
    key: str
    id: int
    content: bytes | None  # None is a delete marker


def error(status, code, **headers):
    return web.Response(status=status, text=f"<Error><Code>{code}</Code></Error>", headers=headers)


def xml(root, inner=""):
    return web.Response(text=f"<{root}>{inner}</{root}>")


class Amazon:
    """The bucket has versioning and Object Lock. It lists versions two at a time."""

    def __init__(self):
        self.exists, self.region, self.policy = True, "us-east-1", None
        self.blocks, self.account_blocks = set(BLOCKS), False
        self.versions, self.locked, self.denied, self.parts = [], set(), set(), []
        self._count = 0

    def add(self, key, content):
        self._count += 1
        self.versions.append(Version(key, self._count, content))
        return self._count

    def latest(self):
        return {each.key: each for each in self.versions}

    async def answer(self, request):
        scope = re.search(
            r"/\d{8}/([^/]+)/s3/", request.headers.get("Authorization") or request.query["X-Amz-Credential"]
        )
        key, body = request.path.partition("/box")[2].removeprefix("/"), await request.content.read()
        if scope[1] != self.region:
            response = error(400, "AuthorizationHeaderMalformed")
        elif (request.method, key, request.query_string) in self.denied:
            response = error(403, "AccessDenied")
        elif not self.exists and (request.method, key, request.query_string) != ("PUT", "", ""):
            response = error(404, "NoSuchBucket")
        else:
            response = self._object(request, key, body) if key else self._bucket(request.method, request.query, body)
        response.headers["x-amz-bucket-region"] = self.region
        return response

    def _object(self, request, key, body):
        query, tag = request.query, {"ETag": '"1"'}
        if request.method == "PUT":
            if request.headers.get("Content-MD5") != b64encode(md5(body).digest()).decode():
                return error(400, "InvalidRequest")
            self.parts.append(body) if "uploadId" in query else self.add(key, body)
            return web.Response(headers=tag)
        if request.method == "POST":
            if "uploadId" in query:
                self.add(key, b"".join(self.parts))
            return xml("Result", "<UploadId>1</UploadId>")
        if request.method == "DELETE":
            if "versionId" not in query:
                self.add(key, None)
            elif int(query["versionId"]) in self.locked:
                return error(403, "AccessDenied")
            self.versions = [each for each in self.versions if str(each.id) != query.get("versionId")]
            return web.Response(status=204)
        found = self.latest().get(key)
        return web.Response(body=found.content, headers=tag) if found and found.content else error(404, "NoSuchKey")

    def _bucket(self, method, query, body):
        match (
            method,
            next((name for name in ("policy", "publicAccessBlock", "versioning", "versions") if name in query), ""),
        ):
            case "GET", "policy":
                return web.Response(body=self.policy) if self.policy else error(404, "NoSuchBucketPolicy")
            case "PUT", "policy":
                if self.account_blocks or "BlockPublicPolicy" in self.blocks:
                    return error(403, "AccessDenied")
                self.policy = body
            case "GET", "publicAccessBlock":
                return xml("Block", "".join(f"<{n}>{str(n in self.blocks).lower()}</{n}>" for n in BLOCKS))
            case "PUT", "publicAccessBlock":
                self.blocks = {name for name in BLOCKS if f"<{name}>true".encode() in body}
            case "GET", "versioning":
                return xml("VersioningConfiguration", "<Status>Enabled</Status>")
            case "GET", "versions":
                return self._versions_after(query.get("key-marker", ""), int(query.get("version-id-marker", 0)))
            case "GET", "":
                keys = [key for key, each in self.latest().items() if each.content]
                return xml("List", "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys))
            case "DELETE", "" if self.versions:
                return error(409, "BucketNotEmpty")
            case "PUT" | "DELETE", "":
                self.exists = method == "PUT"
        return web.Response()

    def _versions_after(self, key, number):
        rest = sorted((v for v in self.versions if (v.key, -v.id) > (key, -number)), key=lambda v: (v.key, -v.id))
        text = f"<IsTruncated>{str(len(rest) > 2).lower()}</IsTruncated>"
        for each in rest[:2]:
            tag, latest = "Version" if each.content else "DeleteMarker", str(each in self.latest().values()).lower()
            text += f"<{tag}><Key>{each.key}</Key><VersionId>{each.id}</VersionId><IsLatest>{latest}</IsLatest></{tag}>"
        if len(rest) > 2:
            text += (
                f"<NextKeyMarker>{rest[1].key}</NextKeyMarker><NextVersionIdMarker>{rest[1].id}</NextVersionIdMarker>"
            )
        return xml("ListVersionsResult", text)

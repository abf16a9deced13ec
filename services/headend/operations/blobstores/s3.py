"""A store in Amazon S3, or in a server that speaks its protocol. A container is a bucket."""

import json
import re
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from hashlib import md5
from io import BytesIO
from typing import Any
from urllib.parse import quote, urlencode

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

from headend.operations.blobstores.headers import from_headers, to_headers
from headend.operations.blobstores.names import after, is_path
from headend.operations.blobstores.s3_errors import code_of, if_offered, status_of, unless
from headend.operations.blobstores.s3_signing import region_of, why_ends_early
from headend.operations.blobstores.settings import S3Settings
from headend.operations.blobstores.store import (
    THREADS,
    Access,
    Alive,
    BlobInfo,
    ChangeKind,
    Key,
    Priority,
    Properties,
    Store,
    Tier,
    Upload,
)
from headend.operations.errors import Code, OperationError

REWRITE_PART_BYTES = 512 * 2**20

_CLASSES = {Tier.HOT: "STANDARD", Tier.COOL: "STANDARD_IA", Tier.COLD: "GLACIER_IR", Tier.ARCHIVE: "GLACIER"}
_TIERS = {name: tier for tier, name in _CLASSES.items()} | {
    "ONEZONE_IA": Tier.COOL,
    "DEEP_ARCHIVE": Tier.ARCHIVE,
}
_KEPT_BY_A_REWRITE = (
    *("CacheControl", "ContentDisposition", "ContentEncoding", "ContentLanguage", "ContentType", "Metadata"),
    *("StorageClass", "ServerSideEncryption", "SSEKMSKeyId"),
)
# It could name another server, or the mode `auto`, which asks the metadata service.
_WHATEVER_THE_ENVIRONMENT_SAYS: Any = {"ignore_configured_endpoint_urls": True, "defaults_mode": "standard"}
_RESTORED_DAYS = 2  # S3's temporary copy need last only until we have rewritten the blob
_GRANTS = {Access.BLOB: "HeadendPublicRead", Access.CONTAINER: "HeadendPublicList"}
_POLICY_BLOCKS = ("BlockPublicPolicy", "RestrictPublicBuckets")  # the second takes a policy, and then ignores it


class S3Store(Store):
    """Keeps blobs as objects in S3, through boto3."""

    notified_kinds = tuple(ChangeKind)

    def __init__(self, name: str, settings: S3Settings) -> None:
        super().__init__(name, settings.containers)
        self._settings = settings
        session = boto3.Session(settings.access_key_id, settings.secret_access_key, region_name=settings.region)
        config = Config(
            signature_version="s3v4",
            s3={"addressing_style": "path" if settings.endpoint else "virtual"},
            connect_timeout=5,
            read_timeout=60,
            retries={"mode": "standard", "total_max_attempts": 2},
            max_pool_connections=THREADS,
            # Many servers know nothing of the newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
            **_WHATEVER_THE_ENVIRONMENT_SAYS,
        )
        self._session, self._session_lock = session, threading.Lock()
        self._new_client = partial(session.client, "s3", endpoint_url=settings.endpoint, config=config)
        self.client = session.client("s3", endpoint_url=settings.endpoint, config=config)
        self._signers: dict[str, Any] = {settings.region: self.client}  # by region

    def locate(self, uri: str) -> str | None:
        if (rest := after("s3://", uri)) is not None:
            return rest
        if self._settings.endpoint:
            return after(f"{self._settings.endpoint}/", uri)
        host = rf"s3(?:\.{re.escape(self._settings.region)})?\.amazonaws\.com"
        if found := re.fullmatch(rf"https://(?:([a-z0-9.-]+)\.)?{host}(/.*|)", uri, re.DOTALL):
            return f"{found[1] or ''}{found[2]}".removeprefix("/")
        return None

    def stat(self, key: Key) -> BlobInfo:
        head = self._head(key)
        tier = Tier.ARCHIVE if "ArchiveStatus" in head else _TIERS.get(head.get("StorageClass", ""), Tier.HOT)
        properties = from_headers(head.get("ContentType"), head["Metadata"])
        return BlobInfo(head["ContentLength"], head["ETag"], tier, properties, '"true"' in head.get("Restore", ""))

    def paths(self, container: str, prefix: str, most: int) -> list[str]:
        with self.errors(Key(container, "")):
            pages = self.client.get_paginator("list_objects_v2").paginate(
                Bucket=container, Prefix=prefix, PaginationConfig={"MaxItems": most}
            )
            return [each["Key"] for page in pages for each in page.get("Contents", ())]

    def read(self, key: Key, version: str, start: int, length: int) -> bytes:
        with self.errors(key):
            answer = self.client.get_object(**_at(key), IfMatch=version, Range=f"bytes={start}-{start + length - 1}")
            with closing(answer["Body"]) as body:
                return body.read()

    def begin(self, key: Key, properties: Properties) -> Upload:
        return _Upload(self, key, {"ContentType": properties.content_type, "Metadata": to_headers(properties)})

    def delete(self, key: Key) -> None:
        with self.errors(key):
            self.client.delete_object(**_at(key))

    def change_metadata(self, key: Key, change: Callable[[Mapping[str, str]], Mapping[str, str]], alive: Alive) -> None:
        head = self._head(key)
        old = from_headers(None, head["Metadata"])
        if (metadata := change(old.metadata)) != old.metadata:
            with self.errors(key):
                self._rewrite(key, head | {"Metadata": to_headers(replace(old, metadata=metadata))}, alive)

    def change_tier(self, key: Key, tier: Tier, priority: Priority, alive: Alive) -> None:
        head = self._head(key)
        with self.errors(key):
            try:
                self._rewrite(key, head | {"StorageClass": _CLASSES[tier]}, alive)
                return
            except ClientError as error:
                if code_of(error) not in ("InvalidObjectState", "ObjectNotInActiveTierError"):
                    raise
            # Only the class GLACIER has the quick way, and only while Amazon has room for it.
            if priority is Priority.HIGH and head.get("StorageClass") == "GLACIER":
                with unless("GlacierExpeditedRetrievalNotAvailable"):
                    self._restore(key, head, "Expedited")
                    return
            self._restore(key, head, "Standard")

    def signed_url(self, key: Key, seconds: int) -> str:
        with self.errors(key):
            region = region_of(self.client, key.container)
            with self._session_lock:
                if region not in self._signers:
                    self._signers[region] = self._new_client(region_name=region)
            return str(self._signers[region].generate_presigned_url("get_object", _at(key), seconds))

    def why_signed_url_ends_early(self, seconds: int) -> str:
        with self.errors(Key("", "")):
            return why_ends_early(self._session.get_credentials(), seconds)

    def has_container(self, container: str) -> bool:
        with self.errors(Key(container, "")), unless("404", "NoSuchBucket"):
            self.client.head_bucket(Bucket=container)
            return True
        return False

    def create_container(self, container: str) -> None:
        region = self._settings.region
        where: Any = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        try:
            with self.errors(Key(container, "")):
                self.client.create_bucket(Bucket=container, **where)
        except OperationError as error:
            if error.code is not Code.CONFLICT or not self.has_container(container):
                raise

    def delete_container(self, container: str) -> None:
        with self.errors(Key(container, "")):
            self.client.delete_bucket(Bucket=container)

    def keeps_versions(self, container: str) -> bool:
        with self.errors(Key(container, "")), if_offered():
            return self.client.get_bucket_versioning(Bucket=container).get("Status") in ("Enabled", "Suspended")
        return False

    def has_versions(self, container: str) -> bool:
        with self.errors(Key(container, "")):
            page = self.client.list_object_versions(Bucket=container, MaxKeys=1)
        return bool(page.get("Versions") or page.get("DeleteMarkers"))

    def delete_versions(self, container: str, alive: Alive) -> None:
        """Earlier versions go first and delete markers last, so that if one is locked, no older content shows again."""
        for chosen in ("Versions[?!IsLatest]", "Versions", "DeleteMarkers"):
            with self.errors(bucket := Key(container, "")):
                pages = self.client.get_paginator("list_object_versions").paginate(Bucket=container)
                for version in pages.search(chosen):
                    alive()
                    if version is None:  # a page that has none
                        continue
                    if not is_path(version["Key"].removesuffix("/")):
                        message = f"{self.named(bucket)} holds a blob whose name is not allowed: delete it in the store"
                        raise OperationError(Code.CONFLICT, message)
                    advice = "Object Lock keeps a version of it, or s3:DeleteObjectVersion is not allowed"
                    with self._explained(key := Key(container, version["Key"]), advice):
                        self.client.delete_object(**_at(key), VersionId=version["VersionId"])

    def access(self, container: str) -> Access:
        names = {statement.get("Sid") for statement in self._policy(container)["Statement"]}
        return next((access for access in reversed(_GRANTS) if _GRANTS[access] in names), Access.NONE)

    def make_new_public(self, container: str, access: Access) -> None:
        """Amazon gives every new bucket Block Public Access. Its two settings for policies are lifted for this one."""
        with ExitStack() as undo:
            if block := self._block_on_policies(container):
                put = partial(self.client.put_public_access_block, Bucket=container)
                advice = "a new bucket has Block Public Access, and lifting it needs s3:PutBucketPublicAccessBlock"
                with self._explained(Key(container, ""), advice):
                    put(PublicAccessBlockConfiguration=block | dict.fromkeys(_POLICY_BLOCKS, False))
                undo.enter_context(self.errors(Key(container, "")))
                undo.callback(put, PublicAccessBlockConfiguration=block)
            self._write_policy(container, access)
            undo.pop_all()

    def change_access(self, container: str, access: Access) -> None:
        if access is not Access.NONE and self._block_on_policies(container):
            message = f"{self.named(Key(container, ''))} has Block Public Access, which only its owner should turn off"
            raise OperationError(Code.FORBIDDEN, message)
        self._write_policy(container, access)

    def _block_on_policies(self, container: str) -> Any:
        """Returns the bucket's Block Public Access, if it stands against a public policy."""
        with self.errors(Key(container, "")), if_offered():
            block = self.client.get_public_access_block(Bucket=container).get("PublicAccessBlockConfiguration", {})
            return block if any(map(block.get, _POLICY_BLOCKS)) else None
        return None

    def _write_policy(self, container: str, access: Access) -> None:
        """What others wrote in the bucket's policy stays."""
        policy = self._policy(container)
        statements = [each for each in policy["Statement"] if each.get("Sid") not in _GRANTS.values()]
        bucket = f"arn:{self.client.meta.partition}:s3:::{container}"
        if access is not Access.NONE:
            statements.append(_grant(Access.BLOB, "s3:GetObject", f"{bucket}/*"))
        if access is Access.CONTAINER:
            statements.append(_grant(Access.CONTAINER, "s3:ListBucket", bucket))
        advice = "Block Public Access is on, perhaps for the whole account, or the bucket's policy may not be changed"
        with self._explained(Key(container, ""), advice):
            if statements:
                self.client.put_bucket_policy(Bucket=container, Policy=json.dumps(policy | {"Statement": statements}))
            elif policy["Statement"]:
                self.client.delete_bucket_policy(Bucket=container)

    @contextmanager
    def errors(self, key: Key, *, creating: bool = False) -> Iterator[None]:
        """Only the error's code is passed on: its text can quote a key or a signature."""
        try:
            yield
        except ClientError as error:
            status = status_of(error)
            if code_of(error) in ("NoSuchUpload", "ConditionalRequestConflict"):
                raise self.changed(key) from None
            status = 503 if code_of(error) in ("RequestTimeout", "OperationAborted") else status
            raise self.refused(key, status, code_of(error), creating=creating) from None
        except ParamValidationError:
            raise OperationError(Code.INVALID_DATA, f"S3 does not allow the name {self.named(key)}") from None
        except NoCredentialsError:
            raise OperationError(Code.FORBIDDEN, f"the store {self.name} found no ambient credentials") from None
        except BotoCoreError as error:
            raise self.unreachable(error) from None

    @contextmanager
    def _explained(self, key: Key, advice: str) -> Iterator[None]:
        """Works as `errors`, and adds the likely causes to an `AccessDenied`, which alone names none."""
        try:
            with self.errors(key):
                yield
        except OperationError as error:
            raise OperationError(error.code, f"{error}: {advice}") if error.code is Code.FORBIDDEN else error from None

    def _restore(self, key: Key, head: Mapping[str, Any], speed: str) -> None:
        request: Any = {"GlacierJobParameters": {"Tier": speed}}
        if "ArchiveStatus" not in head:  # only a class has a temporary copy
            request["Days"] = _RESTORED_DAYS
        with unless("RestoreAlreadyInProgress"):
            self.client.restore_object(**_at(key), RestoreRequest=request)

    def _head(self, key: Key) -> dict[str, Any]:
        with self.errors(key):
            return dict(self.client.head_object(**_at(key)))

    def _policy(self, container: str) -> dict[str, Any]:
        with self.errors(Key(container, "")), unless("NoSuchBucketPolicy"):
            policy: dict[str, Any] = json.loads(self.client.get_bucket_policy(Bucket=container)["Policy"])
            return policy | {"Statement": [policy["Statement"]]} if isinstance(policy["Statement"], dict) else policy
        return {"Version": "2012-10-17", "Statement": []}

    def _rewrite(self, key: Key, head: Mapping[str, Any], alive: Alive) -> None:
        """S3 changes an object only by copying it onto itself, which happens inside the server."""
        kept = {name: head[name] for name in _KEPT_BY_A_REWRITE if name in head}
        source: Any = {"CopySource": _at(key), "CopySourceIfMatch": head["ETag"]}
        if (size := head["ContentLength"]) <= REWRITE_PART_BYTES:
            self.client.copy_object(**_at(key), **source, **kept, MetadataDirective="REPLACE")
            return
        if tags := self.client.get_object_tagging(**_at(key))["TagSet"]:  # a copy in parts would drop them
            kept["Tagging"] = urlencode({tag["Key"]: tag["Value"] for tag in tags}, quote_via=quote)
        with closing(_Upload(self, key, kept)) as upload:
            for start in range(0, size, REWRITE_PART_BYTES):
                last = min(start + REWRITE_PART_BYTES, size) - 1
                upload.add_copy(source | {"CopySourceRange": f"bytes={start}-{last}"})
                alive()
            upload.complete({"IfMatch": head["ETag"]})


class _Upload:
    """Writes an object, in several parts if it is large."""

    def __init__(self, store: S3Store, key: Key, headers: Any) -> None:
        self._store, self._client, self._key, self._headers = store, store.client, key, headers
        self._id = ""
        self._etags: list[str] = []

    def add(self, part: BytesIO) -> None:
        with self._store.errors(self._key):
            self._etags.append(self._client.upload_part(**self._next_part(), **_with_checksum(part))["ETag"])

    def add_copy(self, source: Any) -> None:
        self._etags.append(self._client.upload_part_copy(**self._next_part(), **source)["CopyPartResult"]["ETag"])

    def finish(self, last_part: BytesIO, overwrite: bool) -> None:
        condition: Any = {} if overwrite else {"IfNoneMatch": "*"}
        with self._store.errors(self._key, creating=True):
            if self._id:
                self.add(last_part)
                self.complete(condition)
            else:
                self._client.put_object(**_at(self._key), **self._headers, **condition, **_with_checksum(last_part))

    def complete(self, condition: Any) -> None:
        parts: Any = {"Parts": [{"PartNumber": index + 1, "ETag": etag} for index, etag in enumerate(self._etags)]}
        self._client.complete_multipart_upload(**_at(self._key), **condition, UploadId=self._id, MultipartUpload=parts)
        self._id = ""

    def close(self) -> None:
        if self._id:
            with suppress(ClientError, BotoCoreError):
                self._client.abort_multipart_upload(**_at(self._key), UploadId=self._id)

    def _next_part(self) -> Any:
        self._id = self._id or self._client.create_multipart_upload(**_at(self._key), **self._headers)["UploadId"]
        return _at(self._key) | {"UploadId": self._id, "PartNumber": len(self._etags) + 1}


def _at(key: Key) -> Any:
    return {"Bucket": key.container, "Key": key.path}


def _with_checksum(part: BytesIO) -> Any:
    """A bucket with Object Lock refuses a write without a checksum. MD5 is the one that every server knows."""
    with part.getbuffer() as content:
        return {"Body": part, "ContentMD5": b64encode(md5(content, usedforsecurity=False).digest()).decode()}


def _grant(access: Access, action: str, resource: str) -> dict[str, str]:
    return {"Sid": _GRANTS[access], "Effect": "Allow", "Principal": "*", "Action": action, "Resource": resource}

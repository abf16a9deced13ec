"""Real blob stores on loopback: SeaweedFS for S3, and Azurite. Each gives its entry for a file of stores.

with running_s3() as s3, running_azure() as azure:
    file = stores_file(tmp_path, s3=s3, azure=azure)
"""

import base64
import json
import os
import subprocess
import tempfile
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from headend.operations.errors import OperationError
from headend.operations.handler import handler_for
from tests.support.ports import free_port
from tests.support.programs import ROOT, require, spawn
from tests.support.waiting import block_until

S3_KEYS = {"access_key_id": "test", "secret_access_key": "the-secret-of-s3"}
AZURE_KEYS = {"account": "media", "key": base64.b64encode(b"the secret of azure").decode()}


def stores_file(folder, **stores):
    file = Path(folder) / "stores.yaml"
    file.write_text(yaml.safe_dump({"stores": stores}))
    return file


@contextmanager
def running_s3():
    program = require("weed")
    with tempfile.TemporaryDirectory() as folder:
        keys = {"accessKey": S3_KEYS["access_key_id"], "secretKey": S3_KEYS["secret_access_key"]}
        identities = Path(folder, "identities.json")
        identities.write_text(
            json.dumps({"identities": [{"name": "test", "credentials": [keys], "actions": ["Admin"]}]})
        )
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        command = [
            *(program, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-s3", f"-s3.config={identities}", "-s3.port.iceberg=0", "-master.electionTimeout=200ms"),
            *("-master.volumeSizeLimitMB=1024", "-volume.max=1000"),  # each bucket takes volumes of its own
            *(f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")),
            *(f"-{flag}={port}" for flag, port in ports.items()),
        ]
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        # One volume for each bucket, and not seven.
        with _serving(command, folder, endpoint, WEED_MASTER_VOLUME_GROWTH_COPY_1="1"):
            yield {"kind": "s3", "endpoint": endpoint, **S3_KEYS}


@contextmanager
def running_azure():
    program = require("azurite-blob", also_in=[ROOT / ".tools/azurite/node_modules/.bin"])
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "--blobHost", "127.0.0.1", "--blobPort", port, "--location", folder]
        command += ["--silent", "--disableTelemetry", "--skipApiVersionCheck"]
        endpoint = f"http://127.0.0.1:{port}/{AZURE_KEYS['account']}"
        with _serving(command, folder, endpoint, AZURITE_ACCOUNTS="{account}:{key}".format(**AZURE_KEYS)):
            yield {"kind": "azure", "endpoint": endpoint, **AZURE_KEYS}


@contextmanager
def _serving(command, folder, url, **variables):
    with (log := Path(folder, "server.log")).open("wb") as output:
        process = spawn(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT, env=os.environ | variables)

    def answers():
        assert process.poll() is None, log.read_text()[-4000:]
        return _status(url)

    try:
        block_until(answers)
        yield
    finally:
        process.kill()
        process.wait()


def _status(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


async def put(blob, content=b"content", **options):
    async def chunks():
        for start in range(0, len(content), 2**20):
            yield content[start : start + 2**20]

    await blob.write(chunks(), **options)
    return blob


async def content_of(blob, *span):
    return b"".join([chunk async for chunk in blob.read(*span)])


@contextmanager
def refused(code, match=None):
    with pytest.raises(OperationError, match=match) as caught:
        yield caught
    assert caught.value.code.word == code, caught.value


class BareJob:
    """Runs one request's handler as often as a test likes, with the notes that its earlier runs saved."""

    def __init__(self, stores, kind, /, **data):
        self.dependencies = SimpleNamespace(stores=stores)
        self.key = uuid.uuid4().hex
        self._handler = handler_for(f"request.{kind}", "1.0")
        self._data = self._handler.data.read(data)
        self._saved = "{}"

    async def run(self):
        self.notes = json.loads(self._saved)
        return (await self._handler.run(self._data, self)).written()

    async def save(self):
        self._saved = json.dumps(self.notes)

    async def announce(self, data):
        await self.save()

    def alive(self):
        pass

import asyncio
import re
import subprocess
import sys

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from headend.operations.blobstores.registry import StoresFileError, open_stores
from tests.support.processes import run_headend
from tests.support.programs import ROOT
from tests.support.stores import AZURE_KEYS, S3_KEYS, put, refused, stores_file

KEYS = "access_key_id: a, secret_access_key: hunter2"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("a: {kind: gcs}", "2:3: stores.a: needs a kind"),
        ("My Store: {kind: local}", "lower-case letters"),
        ("a: {kind: local}", "stores.a.folder: Field required"),
        ("a: {kind: local, folder: unmounted}", "there is no folder"),
        ("a: {kind: s3}", "either access_key_id and secret_access_key, or"),
        ("a: {kind: s3, secret_access_key: hunter2}", "either access_key_id"),
        (f"a: {{kind: s3, {KEYS}, credentials: ambient}}", "either access_key_id"),
        (f"a: {{kind: s3, {KEYS}, endpiont: x}}", "did you mean endpoint"),
        (f"a: {{kind: s3, {KEYS}, endpoint: }}", "endpoint has no value"),
        (f"a: {{kind: s3, {KEYS}, containers: []}}", "containers has no value"),
        (f"a: {{kind: s3, {KEYS}, endpoint: 'http://u:hunter2@127.0.0.1'}}", "no user, password"),
        ("a: {kind: s3, access_key_id: a, secret_access_key: '${NOT_SET}'}", "NOT_SET is not set"),
        ("a: {kind: azure, account: a}", "either key or"),
        ("a: {kind: azure, account: a, key: 'AccountKey=hunter2;'}", "not a connection string"),
        ("a: {kind: local}\n  a: {kind: s3}", "duplicate key"),
        ("a: {key: 'hunter2", "not valid YAML"),
        ("- a", "by name"),
    ],
)
def test_a_mistake_is_named_and_no_key_is_shown(tmp_path, entry, message):
    (file := tmp_path / "stores.yaml").write_text(f"stores:\n  {entry}\n")
    with pytest.raises(StoresFileError, match=message) as caught:
        open_stores(file, tmp_path, "")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_file_saved_on_windows_can_move_the_default_store(tmp_path, encoding):
    (tmp_path / "007").mkdir()
    (file := tmp_path / "stores.yaml").write_text("stores:\r\n  local:\r\n    kind: Local\r\n    folder: 007", encoding)
    await put(open_stores(file, tmp_path / "unused", "").blob("store://local/clips/a"))
    assert (tmp_path / "007/clips/a").read_bytes() == b"content"


async def test_a_server_does_not_start_on_a_file_that_is_not_there(tmp_path):
    done = await run_headend(
        "up", "--data", tmp_path, "--stores", tmp_path / "none.yaml", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"
    )
    assert (done.returncode, "none.yaml: cannot be read" in done.stderr) == (2, True), done.stderr


def test_the_extras_are_loaded_only_when_a_store_needs_them(tmp_path):
    script = f"""
import pathlib, sys
sys.modules.update(boto3=None, botocore=None, azure=None)
from headend.operations.handler import all_handlers
from headend.operations.blobstores.registry import open_stores
all_handlers()
open_stores(None, pathlib.Path(), "")
open_stores(pathlib.Path({str(stores_file(tmp_path, a={"kind": "s3", **S3_KEYS}))!r}), pathlib.Path(), "")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.endswith("stores.a: install Headend with its extra, as headend[s3]\n")


async def test_only_ambient_credentials_come_from_the_environment(tmp_path, monkeypatch):
    asked = []

    async def note(request):
        asked.append(
            (request.path, re.findall(r"Credential=(\w+)|SharedKey (\w+)", request.headers.get("Authorization", "")))
        )
        return web.Response(status=404)

    async with RawTestServer(note) as mock:
        url = f"http://127.0.0.1:{mock.port}"
        for name in ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AZURE_POD_IDENTITY_AUTHORITY_HOST", "AWS_ENDPOINT_URL"):
            monkeypatch.setenv(name, f"{url}/environment/")
        for name, value in {"ACCESS_KEY_ID": "machine", "SECRET_ACCESS_KEY": "x", "DEFAULTS_MODE": "auto"}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.setenv("OUR_KEY", "ours")
        entries = {
            "given": {"kind": "s3", "endpoint": url, **S3_KEYS, "access_key_id": "${OUR_KEY}"},
            "ambient": {"kind": "s3", "endpoint": url, "credentials": "ambient"},
            "azure": {"kind": "azure", "endpoint": f"{url}/media", **AZURE_KEYS},
        }
        file = stores_file(tmp_path, **entries, aws={"kind": "s3", **S3_KEYS})
        stores = await asyncio.to_thread(open_stores, file, tmp_path, "")
        for name in entries:
            with refused("not_found"):
                await stores.blob(f"store://{name}/clips/a").stat()
    assert asked == [("/clips/a", [("ours", "")]), ("/clips/a", [("machine", "")]), ("/media/clips/a", [("", "media")])]
    assert stores.named("aws").client.meta.endpoint_url.endswith(".amazonaws.com")


def test_the_example_in_the_manual_opens(tmp_path, monkeypatch):
    [example] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/stores.md").read_text(), re.DOTALL)
    for name in re.findall(r"\$\{(\w+)\}", example):
        monkeypatch.setenv(name, AZURE_KEYS["key"])
    (file := tmp_path / "stores.yaml").write_text(example.replace("/mnt/media", str(tmp_path)))
    stores = open_stores(file, tmp_path, "")
    kinds = [type(stores.named(name)).__name__ for name in yaml.safe_load(example)["stores"]]
    assert kinds == ["LocalStore", "S3Store", "AzureStore"]

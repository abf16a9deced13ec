import pytest

from headend.operations.blobstores.registry import open_stores
from tests.support.stores import AZURE_KEYS, S3_KEYS, BareJob, refused, stores_file


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Reading a URI asks no store anything."""
    folder = tmp_path_factory.mktemp("uris")
    file = stores_file(
        folder,
        aws={"kind": "s3", "region": "eu-west-1", "containers": ["masters", "both"], **S3_KEYS},
        own={"kind": "s3", "endpoint": "http://127.0.0.1:8333/", "containers": ["clips", "both"], **S3_KEYS},
        media={"kind": "azure", **AZURE_KEYS},
    )
    return open_stores(file, folder / "store", "http://127.0.0.1:8080")


@pytest.mark.parametrize(
    ("container_uri", "store", "container"),
    [
        ("store://local/clips", "local", "clips"),
        ("STORE://Local/clips", "local", "clips"),
        ("http://127.0.0.1:8080/blobs/local/clips", "local", "clips"),
        ("store://aws/both", "aws", "both"),
        ("s3://masters", "aws", "masters"),
        ("s3://clips", "own", "clips"),
        ("https://masters.s3.eu-west-1.amazonaws.com", "aws", "masters"),
        ("https://masters.s3.amazonaws.com", "aws", "masters"),
        ("https://s3.eu-west-1.amazonaws.com/masters", "aws", "masters"),
        ("http://127.0.0.1:8333/both", "own", "both"),
        ("https://media.blob.core.windows.net/clips", "media", "clips"),
    ],
)
def test_each_form_names_its_store_and_is_kept_in_answers(stores, container_uri, store, container):
    for path in ("day 1/é.mp4", "day%201/%C3%A9.mp4"):
        blob = stores.blob(f"{container_uri}/{path}")
        assert (blob.store.name, blob.container, blob.path) == (store, container, "day 1/é.mp4")
        assert blob.uri == f"{container_uri}/day%201/%C3%A9.mp4"
    for tail, prefix in [("", ""), ("/", ""), ("/a/b", "a/b/"), ("/a/b/", "a/b/")]:
        assert stores.folder(container_uri + tail).blob("x").uri == f"{container_uri}/{prefix}x"


@pytest.mark.parametrize(
    "uri",
    [
        "",
        "/srv/clips/a",
        "file:///srv/clips/a",
        "store://other/clips/a",
        "store://user:hunter2@local/clips/a",
        "s3://theirs/a",
        "store://aws/theirs/a",
        "http://127.0.0.1:83330/clips/a",
        "http://127.0.0.1:8333@example.invalid/clips/a",
        "https://media.blob.core.windows.net.example.invalid/clips/a?sig=hunter2",
        "https://masters.s3.amazonaws.com.example.invalid/a",
        "https://other.blob.core.windows.net/clips/a",
        "store://local/../a",
        "store://local/%2e%2e/a",
        *(
            f"{start}/clips/{path}"
            for start in ("store://local", "s3:/", "https://media.blob.core.windows.net")
            for path in (
                "..",
                "a/../b",
                "%2e%2E/b",
                ".%2e%2fb",
                "%252e%252e/b",
                "..\\b",
                "..%5cb",
                "．．/b",
                "%c0%ae%c0%ae/b",
            )
        ),
    ],
)
def test_a_uri_outside_the_stores_or_with_dots_is_forbidden(stores, uri):
    for read in (stores.blob, stores.folder):
        with refused("forbidden") as caught:
            read(uri)
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("s3://both/a", "could be in aws or own"),
        ("store://local", "container's name"),
        ("store://local/.headend/signing-key", "container's name"),
        ("store://local/clips%2Fa/b", "container's name"),
        ("store://local/clips", "cannot be empty"),
        ("store://local/clips//a", "hold //"),
        ("store://local/clips/./a", "hold //"),
        ("store://local/clips/a%00", "control character"),
        ("store://local/clips/a\n", "control character"),
        ("store://local/clips/\ud800", "control character"),
        ("store://local/clips/a?versionId=3", "no query"),
        ("store://local/clips/" + "a/" * 600, "limit of 1,024 bytes"),
    ],
    ids=lambda text: ascii(text[:40]),
)
def test_a_uri_that_could_be_misread_is_refused_with_the_cause(stores, uri, message):
    with refused("invalid_data", message):
        stores.blob(uri)


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        ("blob.metadata.create", {"blobMetadata": {"a b": "1"}}, "not a name"),
        ("blob.metadata.create", {"blobMetadata": {"a-b": "1", "A_B": "2"}}, "one name"),
        ("blob.metadata.create", {"blobMetadata": {"HeadendWriter": "1"}}, "Headend's own"),
        ("blob.metadata.create", {"blobMetadata": {"a": {}}}, "string"),
        ("blob.tier.change", {"accessTier": "Frozen"}, "'Hot', 'Cool', 'Cold' or 'Archive'"),
        ("blob.sas-url.create", {"secToLive": 0}, "greater than 0"),
        ("blob.sas-url.create", {"secToLive": 604_801}, "604800"),
    ],
)
def test_bad_data_is_refused_with_the_cause(stores, kind, data, message):
    with refused("invalid_data", message):
        BareJob(stores, kind, blobUri="store://local/clips/a", **data)

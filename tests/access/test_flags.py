"""Nothing here binds or contacts an address."""

import pytest
from cryptography.hazmat.primitives import serialization
from typer.testing import CliRunner

from headend.cli.exits import CommandError
from headend.cli.flags.security import Security, SecurityFlags, client_security, server_security
from headend.cli.hosting import process
from headend.cli.main import app
from headend.client import Target, Tls
from tests.access.rig import ADMIN, certificates

LOOPBACK = ["127.0.0.1:1", "127.8.0.1:1", "[::1]:1", "localhost:1", "LOCALHOST:1"]
BEYOND = ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "host.example:1", "127.0.0.1.example:1", "localhost.example:1", "0:1"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return certificates(tmp_path_factory.mktemp("certificates"))


def test_only_loopback_does_without_both_tls_and_tokens():
    for address in LOOPBACK:
        Security().check_listener("--listen", address)
    for address in BEYOND:
        for enough in (Security(ADMIN, Tls()), Security(insecure=True)):
            enough.check_listener("--listen", address)
        for security, lacks in (
            (Security(), "TLS .* and tokens"),
            (Security(ADMIN), "TLS"),
            (Security("", Tls()), "tokens"),
        ):
            with pytest.raises(CommandError, match=f"needs {lacks}"):
                security.check_listener("--listen", address)


@pytest.mark.parametrize("flag", ["--listen", "--http"])
def test_a_server_refuses_such_an_address_before_it_opens_anything(flag, monkeypatch):
    monkeypatch.setattr(process, "WebPort", lambda *_: pytest.fail("it went on"))
    monkeypatch.setattr(process.gc, "set_threshold", lambda *_: None)
    result = CliRunner().invoke(app, ["up", flag, "192.0.2.1:7400"])
    assert result.exit_code == 2
    assert f"{flag} 192.0.2.1:7400 can be reached from other machines" in result.stderr


def test_a_client_sends_no_token_beyond_loopback_in_the_clear():
    with pytest.raises(CommandError, match="in the clear"):
        Security(ADMIN).target("192.0.2.1:1")
    for security in (Security(ADMIN, Tls()), Security(ADMIN, insecure=True)):
        assert security.target("192.0.2.1:1").token == ADMIN
    assert ADMIN not in f"{Security(ADMIN)} {Security(ADMIN).target('127.0.0.1:1')}"


@pytest.mark.parametrize("saved", [ADMIN, f"{ADMIN}\n", f"\ufeff {ADMIN}\r\n\r\n"])
def test_a_token_file_is_read_as_people_save_it(tmp_path, saved):
    (file := tmp_path / "token").write_bytes(saved.encode())
    assert (
        server_security(SecurityFlags(admin_token_file=file)).token == client_security(token_file=file).token == ADMIN
    )
    assert Target("127.0.0.1:1", f"{ADMIN}\n").token == ADMIN


@pytest.mark.parametrize(
    "saved", [b"", b"\n", b"hush", f"hush {ADMIN}".encode(), f"hush{ADMIN}".encode("utf-16"), None]
)
def test_a_bad_token_file_is_named_and_not_quoted(tmp_path, saved):
    file = tmp_path / "token"
    if saved is not None:
        file.write_bytes(saved)
    with pytest.raises(CommandError, match="--admin-token-file") as raised:
        server_security(SecurityFlags(admin_token_file=file))
    assert "hush" not in str(raised.value).replace(str(file), "")


def test_the_admin_token_may_come_from_a_variable_that_is_not_empty(monkeypatch):
    monkeypatch.setenv("HEADEND_ADMIN_TOKEN", ADMIN)
    assert server_security(SecurityFlags()).token == ADMIN
    monkeypatch.setenv("HEADEND_ADMIN_TOKEN", "")
    with pytest.raises(CommandError, match="HEADEND_ADMIN_TOKEN"):
        server_security(SecurityFlags())


@pytest.mark.parametrize(
    ("cert", "key", "ca", "message"),
    [
        ("server.pem", None, None, "must be given together"),
        (None, None, "ca.pem", "needs --tls-cert"),
        ("missing.pem", "server.key", None, "cannot read .*missing.pem"),
        ("server.key", "server.pem", None, "server.key holds no certificate"),
        ("server.pem", "server.pem", None, "server.pem holds no private key"),
        ("server.pem", "client.key", None, "client.key is not the key of .*server.pem"),
        ("server.pem", "locked.key", None, "locked.key has a passphrase"),
        ("server.pem", "server.key", "client.key", "client.key holds no certificate"),
    ],
)
def test_a_bad_tls_file_is_named(files, cert, key, ca, message):
    plain = serialization.load_pem_private_key((files / "server.key").read_bytes(), None)
    lock = serialization.BestAvailableEncryption(b"phrase")
    (files / "locked.key").write_bytes(
        plain.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
    )
    with pytest.raises(CommandError, match=message):
        server_security(SecurityFlags(*(name and files / name for name in (cert, key, ca))))

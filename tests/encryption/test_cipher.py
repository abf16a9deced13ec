"""One value, the key file, and the command that edits it."""

import json
import stat

import pytest
from typer.testing import CliRunner

from headend.cli.main import narrowed_to
from headend.encryption.cipher import MARK, PLAIN, Cipher, DamagedValueError, MissingKeyError, key_id
from headend.encryption.key_file import KeyFile, KeyFileError, new_key, read_keys, write_keys

OLD, NEW = bytes(range(64)), bytes(range(64, 128))


def key_file(*arguments):
    return CliRunner().invoke(narrowed_to("key-file"), ["key-file", *map(str, arguments)])


@pytest.mark.parametrize("cipher", [PLAIN, Cipher([OLD]), Cipher([None, OLD])])
@pytest.mark.parametrize("value", [b"", b"\0", b"hunter2", MARK, Cipher([NEW]).encrypt(b"x", b"test")])
def test_every_value_comes_back_even_one_that_looks_encrypted(cipher, value):
    assert cipher.decrypt(cipher.encrypt(value, b"test"), b"test") == value


def test_the_stored_form_stays_readable():
    stored = bytes.fromhex("0068656164656e6450fef74b0448ca0a798b1f73eee6cc43327489704695bb92eebcb9")
    assert Cipher([NEW, OLD]).decrypt(stored, b"test") == b"hunter2"


def test_a_value_opens_only_whole_with_its_key_and_for_its_purpose():
    stored = Cipher([OLD]).encrypt(b"hunter2", b"test")
    with pytest.raises(MissingKeyError, match=f"{key_id(OLD)}, which the.keys lacks"):
        Cipher([NEW], "the.keys").decrypt(stored, b"test")
    with pytest.raises(MissingKeyError, match="start it with --key-file"):
        PLAIN.decrypt(stored, b"test")
    for value, purpose in ((stored[:-1], b"test"), (stored[:12], b"test"), (stored, b"another")):
        with pytest.raises(DamagedValueError):
            Cipher([OLD]).decrypt(value, purpose)


@pytest.mark.parametrize(
    ("content", "said"),
    [(b"", "holds no key"), (b"# a\n\nhunter2\n", "line 3"), (b"\xff\xfe", "line 1"), (b"#" * 70_000, "larger")],
    ids=["empty", "text", "binary", "large"],
)
def test_a_file_that_is_no_key_file_is_refused_and_not_quoted(tmp_path, content, said):
    (path := tmp_path / "keys").write_bytes(content)
    with pytest.raises(KeyFileError, match=said) as refused:
        KeyFile(path)
    assert "hunter2" not in str(refused.value)


def test_a_file_that_is_lost_or_overwritten_changes_nothing_in_a_running_server(tmp_path):
    write_keys(path := tmp_path / "keys", [OLD], replace=False)
    followed = KeyFile(path)
    path.unlink()
    followed.read_again()
    assert (followed.cipher.key_id, "cannot read" in followed.problem) == (key_id(OLD), True)
    write_keys(path, [new_key()], replace=False)
    followed.read_again()
    assert (followed.cipher.key_id, "has lost the key" in followed.problem) == (key_id(OLD), True)
    write_keys(path, [NEW, OLD], replace=True)
    followed.read_again()
    assert (followed.cipher.key_id, followed.problem) == (key_id(NEW), "")


def test_the_command_never_loses_a_key(tmp_path):
    path = tmp_path / "keys"
    assert key_file("rotate", path).exit_code == 2
    assert key_file("create", path, "--later").exit_code == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    none, first = read_keys(path)
    assert none is None
    assert [key_file("create", path).exit_code, key_file("use", path, "0badc0de").exit_code] == [2, 2]
    key_file("use", path, key_id(first))
    path.chmod(0o640)
    key_file("rotate", path, "--later")
    key_file("rotate", path)
    third, same, second = read_keys(path)
    assert (same, stat.S_IMODE(path.stat().st_mode)) == (first, 0o640)
    assert json.loads(key_file("list", path, "--json").stdout)["keys"][0] == {"id": key_id(third), "first": True}
    key_file("use", path, "none")
    assert read_keys(path) == [None, third, first, second]
    assert list(tmp_path.iterdir()) == [path]

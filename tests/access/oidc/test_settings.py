import subprocess
import sys

import pytest

from headend.access.oidc.settings import OidcSettings, read_settings
from headend.cli.exits import CommandError
from headend.cli.hosting.oidc import Oidc
from tests.support.manual import blocks
from tests.support.processes import run_headend
from tests.support.programs import ROOT

LEAST = "issuer: https://login.example.com\nclient_id: headend\nroles: {admins: admin}\n"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "oidc.yaml"


def test_the_manuals_example_is_valid_and_its_table_has_every_key(file):
    [text] = [text for language, text in blocks("docs/sign-in.md") if language == "yaml"]
    file.write_text(text)
    assert read_settings(file).roles["shop-12"].streams == ("shops/12/*",)
    assert [
        key for key in OidcSettings.model_fields if f"| `{key}` |" not in (ROOT / "docs/sign-in.md").read_text()
    ] == []


def test_a_group_that_looks_like_a_number_stays_text(file):
    file.write_text(LEAST.replace("admins: admin", "0012: admin, no: operator"))
    assert list(read_settings(file).roles) == ["0012", "no"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (None, "No such file"),
        ("", "must have the keys"),
        ("a: [", "not valid YAML"),
        (LEAST.replace("https", "http"), "issuer: must be an https:// URL"),
        (LEAST.replace(".com", ".com/.well-known/openid-configuration"), "issuer: must be the `iss`"),
        (LEAST.replace("client_id: headend\n", ""), "client_id: is required"),
        (LEAST + "audience: api", "audience: there is no such setting"),
        (LEAST + "audiences: api", "audiences: must be a list"),
        (LEAST.replace("admin}", "streamer}"), "roles.admins.role: Input should be 'admin'"),
        (LEAST.replace("admin}", "viewer}"), "roles.admins: a viewer needs `streams`"),
        (LEAST.replace("admin}", "{role: admin, streams: [a]}}"), "only a viewer"),
        (LEAST.replace("admin}", "{role: viewer, streams: ['a b']}}"), "must be a stream's name"),
        (LEAST.replace("admin}", "viewer, admins: admin}"), "admins is given twice"),
        (LEAST + "client_secret_file: none", "client_secret_file: .*No such file"),
        (LEAST + "ca_file: oidc.yaml", "ca_file: "),
    ],
)
def test_a_wrong_file_is_told_what_is_wrong(file, text, says):
    if text is not None:
        file.write_text(text)
    with pytest.raises(CommandError, match=says):
        Oidc(file, with_console=True)


async def test_a_server_without_tokens_refuses_a_provider(file, tmp_path):
    file.write_text(LEAST.replace("login.example.com", "localhost"))
    done = await run_headend("up", "--oidc", file, "--data", tmp_path)
    assert (done.returncode, "--oidc needs --admin-token-file" in done.stderr) == (2, True)


def test_the_libraries_of_a_sign_in_are_not_loaded_without_a_provider():
    program = (
        "import sys, headend.cli.hosting.process, headend.console.service;"
        "print({'authlib', 'jwt'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"

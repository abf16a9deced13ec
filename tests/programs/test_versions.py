import pytest

from headend.agent.machine import require_versions
from headend.agent.settings import StartError
from headend.operations.errors import Code, OperationError
from headend.operations.media.ffmpeg import Workspace
from headend.programs.versions import ffmpeg_problem, mediamtx_problem
from tests.support.programs import needs_a_process, require

FFMPEG_4_4 = "ffmpeg version 4.4.2-0ubuntu0.22.04.1 Copyright\nlibavformat    58. 76.100 / 58. 76.100"


@pytest.fixture
def program(tmp_path):
    """Makes a program that prints an answer when asked for its version, and fails at anything else."""
    needs_a_process()

    def make(name, answer, contents=""):
        path = tmp_path / name
        path.write_text(f"#!/bin/sh\n# {contents}\ncase $1 in *-version) echo '{answer}';; *) exit 1;; esac\n")
        path.chmod(0o755)
        return str(path)

    return make


async def test_the_installed_programs_are_recognised_and_supported(caplog):
    await require_versions(str(require("mediamtx")), str(require("ffmpeg")))
    assert "cannot tell" not in caplog.text


@pytest.mark.parametrize(
    ("answer", "fields", "found"),
    [
        ("v1.9.3", "", "version 1.9.3"),
        ("v1.16.3", "", "version 1.16.3"),
        ("v1.17.0", "", ""),
        ("v1.18.2-4-gabcdef", "", ""),
        ("v1.19.0", "", "version 1.19.0"),
        ("v2.17.0", "", "version 2.17.0"),
        ("v0.0.0", 'json:"rtspAddress"', "older than version 1.17"),
        ("v0.0.0", 'json:"rtspAddress" json:"inboundBytes"', ""),
        ("v0.0.0", 'json:"rtspAddress" json:"inboundBytes" json:"moq"', "version 1.19 or later"),
    ],
)
async def test_mediamtx_is_judged_by_its_version_or_else_by_what_it_contains(program, answer, fields, found):
    path = program("mediamtx", answer, fields)
    assert await mediamtx_problem(path) == (found and f"{path} is {found}: install MediaMTX 1.17 or 1.18")


@pytest.mark.parametrize(
    ("release", "library", "supported"),
    [("5.0.1", "59. 16", False), ("n5.1.2", "59. 27", True), ("N-99-gabc", "58. 45", False), ("N-1", "61.  7", True)],
)
async def test_ffmpeg_is_judged_by_its_library_since_a_build_may_have_no_release(program, release, library, supported):
    problem = await ffmpeg_problem(program("ffmpeg", f"ffmpeg version {release}\nlibavformat    {library}.100"))
    assert (not problem) == supported


async def test_programs_that_tell_no_version_are_used_with_a_warning(program, caplog):
    await require_versions(program("mediamtx", "wrapped"), program("ffmpeg", "wrapped"))
    assert caplog.text.count("cannot tell the version") == 2


async def test_the_agent_names_every_program_that_must_be_replaced(program):
    with pytest.raises(StartError, match=r"1\.19\.1: install MediaMTX 1\.17 or 1\.18; .* 4\.4\.2.*5\.1 or later"):
        await require_versions(program("mediamtx", "v1.19.1"), program("ffmpeg", FFMPEG_4_4))


async def test_an_operation_blames_an_old_ffmpeg_and_not_the_file(program, tmp_path, monkeypatch):
    program("ffprobe", FFMPEG_4_4)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OperationError, match=r"install ffmpeg 5\.1 or later") as failure:
        await Workspace(tmp_path, lambda: None).ffprobe("good.mp4", failure="cannot read it")
    assert failure.value.code is Code.UNSUPPORTED

"""Headend as a user installs it: outside the checkout, with no extras and no tools of ours."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import aiohttp
import pytest

from tests.packaging.dependencies import declared_distributions, top_level_paths
from tests.support import processes
from tests.support.operations import succeed
from tests.support.processes import run_headend, running_up
from tests.support.programs import ROOT, require

PAGES = "services/headend/console/pages"
PINNED_FILES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["hooks"]["custom"][
    "files"
]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files as they are now, committed to a repository of their own."""
    folder, git = tmp_path_factory.mktemp("repository"), require("git")
    for name in run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        run(git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module", params=["linked", pytest.param("empty", marks=pytest.mark.build)])
def environment(request, tmp_path_factory):
    """Both ways of installing share it. A linked one has links to the declared dependencies, and to nothing else.

    pip then installs Headend alone, which saves most of the time.
    """
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    if request.param == "linked":
        (packages,) = folder.glob("lib/*/site-packages")
        for name, path in top_level_paths(declared_distributions()).items():
            (packages / name).symlink_to(path)
    return folder


@pytest.fixture(params=["wheel", "git"])
def installed(request, repository, environment, tmp_path, monkeypatch):
    pip, source = (sys.executable, "-m", "pip"), f"git+{repository.as_uri()}"
    if request.param == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        (source,) = tmp_path.glob("headend-*.whl")
    inside = *pip, "--python", environment / "bin/python"
    # An upgrade would write through the links, into the environment of the tests.
    linked = any(path.is_symlink() for path in environment.glob("lib/*/site-packages/*"))
    dependencies = ["--no-deps"] if linked else ["--constraint", ROOT / "constraints.txt"]
    run(*inside, "install", "--no-compile", *dependencies, source, cwd=tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setattr(processes, "HEADEND", environment / "bin/headend")
    where = run(environment / "bin/python", "-c", "import headend.cli; print(headend.cli.__file__)")
    assert where.startswith(str(environment))
    yield
    run(*inside, "uninstall", "--yes", "headend")


@pytest.mark.timeout(420)
async def test_plan_migrate_up_apply_and_the_console_work(installed, repository, tmp_path):
    example = shutil.copy(ROOT / "examples/minimal.yaml", tmp_path)

    async def headend(*arguments):
        done = await run_headend(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    planned = json.loads(await headend("plan", example, "--json"))["assignments"]
    database = "--database", f"sqlite:///{tmp_path}/headend.db"
    assert (await headend("migrate", *database)).count("tables have format") == 2
    async with running_up(tmp_path, *database) as server, aiohttp.ClientSession(f"http://{server.http}") as web:
        await headend("apply", example, "--server", server.address)
        await succeed(server, "blob.container.create", storageAccountName="local", containerName="clips")
        assert re.search("<title>.*Headend", await (await web.get("/")).text())
        for file in (repository / PAGES).iterdir():
            assert await (await web.get(f"/console/{file.name}")).read() == file.read_bytes()
        for pinned in PINNED_FILES:
            served = await (await web.get(f"/player/{Path(pinned['path']).name}")).read()
            assert hashlib.sha256(served).hexdigest() == pinned["sha256"]
        listed = (await (await web.get("/console/api/streams")).json())["streams"]
    assert [row["stream"]["name"] for row in listed] == [row["stream"] for row in planned] != []


@pytest.mark.build
@pytest.mark.timeout(420)
@pytest.mark.parametrize("trouble", ["no npm", "no registry", "another hash"])
def test_a_wheel_builds_whatever_becomes_of_the_player_library(repository, tmp_path, trouble):
    source, variables = tmp_path / "source", dict(os.environ)
    run(require("git"), "clone", repository, source)
    if trouble == "no npm":
        variables["PATH"] = str(tmp_path)
    elif trouble == "no registry":
        variables |= {"npm_config_offline": "true", "npm_config_cache": str(tmp_path / "cache")}
    else:
        project = source / "pyproject.toml"
        project.write_text(project.read_text().replace(PINNED_FILES[0]["sha256"], "0" * 64))
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source, env=variables)
    with zipfile.ZipFile(next(tmp_path.glob("headend-*.whl"))) as wheel:
        assert "headend/console/pages/player.js" in wheel.namelist()
        assert ("headend/console/pages/hls.js" in wheel.namelist()) == (trouble == "no npm")

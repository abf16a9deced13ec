"""Running the deployment tools, away from the user's own settings and from any network."""

import os
import shutil
import subprocess
import tempfile

from tests.support.programs import ROOT, require

DEPLOY = ROOT / "deploy"
DEBIAN_BIN = ROOT / ".tools" / "debian" / "bin"


def tool(name):
    return require(name, also_in=[DEBIAN_BIN, "/usr/sbin"])


def attempt(program, *arguments, **options):
    command = [tool(program), *map(str, arguments)]
    with tempfile.TemporaryDirectory() as home:
        environment = {"PATH": os.pathsep.join([os.environ["PATH"], str(DEBIAN_BIN), "/usr/sbin"]), "HOME": home}
        return subprocess.run(command, capture_output=True, text=True, timeout=170, env=environment, **options)


def output(program, *arguments, **options):
    done = attempt(program, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_of_target(name, folder):
    """OpenTofu writes beside the files that it reads."""
    shutil.copytree(DEPLOY, folder / "deploy", ignore=shutil.ignore_patterns(".terraform*", "*.tfstate*", "*.tfvars*"))
    return folder / "deploy" / "terraform" / name

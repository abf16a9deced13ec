"""The `headend` programs of a run other than this tree's own: the released one, and one with a planted bug."""

import io
import subprocess
import sys
import tarfile

from tests.support.programs import ROOT, require

RELEASE = "198282b77760c2738dcbdc3ed1247a5b0f76f526"


def released(folder):
    """Take the release from git's history. It runs on this environment's libraries, and sees none of this tree."""
    command = [require("git"), "-C", ROOT, "archive", RELEASE, "libs", "services"]
    archive = subprocess.run(command, capture_output=True)
    assert archive.returncode == 0, f"git has no commit {RELEASE[:7]}: run `git fetch --unshallow`"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    roots = [str(package.parent) for package in sorted(folder.glob("*/*/headend"))]
    return _script(folder, f"import headend; headend.__path__ = [root + '/headend' for root in {roots}]")


def planted(folder, bug):
    return _script(folder, f"sys.path.append({str(ROOT)!r}); from tests.chaos.bugs import BUGS; BUGS[{bug!r}].plant()")


def _script(folder, preparation):
    """Return the command. The file is named `headend`, by which `tests/support/steady_cpu` knows an agent."""
    folder.mkdir(exist_ok=True)
    script = folder / "headend"
    script.write_text(f"import sys\n{preparation}\nfrom headend.cli.main import main\nsys.exit(main())\n")
    return [sys.executable, "-P", script]

"""Every example in the manual is run: by the test that `ELSEWHERE` names, or else here, on one small fleet.

So a new example needs no test of its own, if it works with the names in `tests/docs/example_fleet.py`.
"""

import hashlib
import json
import re

import pytest

from tests.docs.example_fleet import FRAMES, example_fleet
from tests.support.manual import blocks
from tests.support.programs import ROOT
from tests.support.video import decoded_frames

RUNBOOKS = "docs/runbooks.md"  # it retires a machine, so it comes last
PAGES = [
    "README.md",
    *sorted((f"docs/{page.name}" for page in ROOT.glob("docs/*.md")), key=lambda p: (p == RUNBOOKS, p)),
]
NOT_CODE = ("text", "mermaid")

# The page, a pattern that the block's language and text match, and the test that runs it.
ELSEWHERE = [
    ("README.md", r"^sh\nheadend ", "tests/docs/test_examples.py"),
    ("docs/api.md", r"^(sh|json)\n", "tests/docs/test_api.py"),
    ("docs/capacity.md", r"^(console|yaml)\n", "tests/cli/test_capacity.py"),
    ("docs/failures.md", r"pg_dump|pg_restore|sqlite3", "tests/faults/test_restore.py"),
    ("docs/importing.md", r"^sh\n", "tests/docs/test_examples.py"),
    ("docs/managing.md", r"^(console\n|yaml\n# \S+\.yaml\n)", "tests/docs/test_managing.py"),
    ("docs/managing.md", r"_HEADEND_COMPLETE", "tests/cli/test_answers.py"),
    ("docs/media.md", r"^json\n", "tests/docs/test_examples.py"),
    ("docs/production.md", r"openssl req", "tests/deploy/test_files.py"),
    ("docs/production.md", r"^yaml\nkafka:", "tests/deploy/test_chart.py"),
    ("docs/security.md", r"^sh\n", "tests/docs/test_examples.py"),
    ("docs/sign-in.md", r"^yaml\n", "tests/access/oidc/test_settings.py"),
    ("docs/sound.md", r"^json\n", "tests/operations/media/test_sound.py"),
    ("docs/stores.md", r"^yaml\n", "tests/operations/blobstores/test_settings.py"),
    ("docs/streamers.md", r"^python\n", "tests/client/test_docs.py"),
    ("docs/transforms.md", r"^yaml\n", "tests/operations/media/test_transforms.py"),
    ("docs/tutorial.md", r"^(sh|console|yaml)\n", "tests/docs/test_tutorial.py"),
    ("docs/workflows.md", r"^sh\n", "tests/docs/test_workflows.py"),
]
# The page, the pattern, and why.
CANNOT_RUN = [
    ("README.md", r"make test", "it runs this suite"),
    ("docs/chaos.md", r"make chaos", "it takes minutes; tests/chaos runs one round"),
    ("docs/failures.md", r"tests\.simulation 0 2000", "it takes over a minute; tests/simulation runs the first seeds"),
    ("docs/production.md", r"docker (build|compose)", "it needs a Docker daemon"),
    ("docs/production.md", r"kubectl |helm upgrade|terraform/kubernetes|TLS_CA=", "it needs a Kubernetes cluster"),
    ("docs/production.md", r"useradd", "it changes the machine, as root"),
    ("docs/production.md", r"terraform/local", "it uses fixed ports; tests/deploy applies that target on free ones"),
]


def matches(entry, page, language, text):
    return entry[0] == page and re.search(entry[1], f"{language}\n{text}")


def examples():
    return [(page, *block) for page in PAGES for block in blocks(page) if block[0] not in NOT_CODE]


def run_here():
    return [example for example in examples() if not any(matches(each, *example) for each in ELSEWHERE + CANNOT_RUN)]


def test_each_example_is_run_elsewhere_or_excused_or_of_a_kind_that_runs_here():
    assert [example for example in run_here() if example[1] not in ("sh", "console", "yaml", "python")] == []
    assert [each for each in ELSEWHERE + CANNOT_RUN if not any(matches(each, *one) for one in examples())] == []
    assert [test for page, _, test in ELSEWHERE if page.removeprefix("docs/") not in (ROOT / test).read_text()] == []
    assert [page for page in PAGES if re.search(r"(?m)^(\s*~~~|[ >]+```)", (ROOT / page).read_text())] == []


@pytest.mark.long
async def test_the_other_examples_run_and_the_runbooks_lose_no_frame(tmp_path):
    async with example_fleet(tmp_path) as fleet:
        for page, language, text in run_here():
            print(f"{page}:\n{text}")
            await fleet.run(language, text)
            if page != RUNBOOKS:
                await fleet.headend("uncordon", "harbour-2")

        [manifest] = tmp_path.glob("claim*.json")
        checksum = hashlib.sha256((tmp_path / "claim.mp4").read_bytes()).hexdigest()
        assert json.loads(manifest.read_text())["sha256"] == checksum
        # By now the disk that held the footage was emptied, and the machine that took it is gone.
        clip = json.loads(
            await fleet.headend("clip", "lobby", "--from", "-1h", "--to", "now", "-o", "kept.mp4", "--json")
        )
        assert ({part["streamer"] for part in clip["stretches"]}, clip["unreachable"]) == ({"harbour-2"}, {})
        assert [await decoded_frames(tmp_path / name, None) for name in ("claim.mp4", "kept.mp4")] == [FRAMES] * 2

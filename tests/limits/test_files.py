import subprocess

import pytest

from headend.model import bounds
from tests.limits.capped import capped

DOUBLINGS = "x-0: &a0 [a, a]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
LONG_URLS = f"x-url: &u rtsp://h/{'a' * 4000}\nx-urls: &s [{', '.join(['*u'] * 32)}]\nstreams:\n"


def listed(count, pattern):
    return f"[{', '.join(pattern % n for n in range(count))}]"


CASES = {
    "alias bomb": (lambda: DOUBLINGS, "aliases expand to more values than the limit"),
    "alias bomb of long text": (
        lambda: LONG_URLS + "".join(f"- {{name: s{n}, sources: *s}}\n" for n in range(20_000)),
        "aliases expand to more text than the limit",
    ),
    "deep lists": (lambda: "[" * 1_000_000, "limit of 32 levels"),
    "deep mappings": (lambda: '{"a":' * 1_000_000, "limit of 32 levels"),
    "deep blocks": (lambda: "- " * 1_000_000, "limit of 32 levels"),
    "tiny values": (lambda: "[" + "[]," * 11_000_000 + "[]]", "more values than the limit"),
    "within the limits and past the cap": (lambda: "[" + "[]," * 4_000_000 + "[]]", "too large for the memory"),
    "labels": (lambda: f"streams: [{{name: a, labels: {listed(257, 'l%d')}}}]", "the limit is 256"),
    "sources": (lambda: f"streams: [{{name: a, sources: {listed(33, 'rtsp://h/%d')}}}]", "the limit is 32"),
    "edges": (lambda: f"streamers: {listed(1001, '{name: e%d, kind: edge}')}", "the limit is 1,000"),
}


def plan(file, mebibytes=160, **options):
    return subprocess.run(capped(mebibytes, "plan", file), capture_output=True, text=True, timeout=120, **options)


def assert_refused(done, said):
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr[-2000:]
    assert len(done.stderr) < 1000


def test_an_ordinary_file_is_planned_under_the_cap(tmp_path):
    (tmp_path / "file").write_text(f"streams: {listed(1000, '{name: s%d, sources: [rtsp://h]}')}")
    assert plan(tmp_path / "file").returncode == 0


@pytest.mark.parametrize("case", CASES)
def test_a_file_past_a_limit_exits_2_and_names_it(tmp_path, case):
    text, said = CASES[case]
    (tmp_path / "file").write_text(text())
    assert_refused(plan(tmp_path / "file"), said)


def test_a_huge_file_is_refused_unread_and_a_huge_pipe_at_the_limit(tmp_path):
    with (tmp_path / "file").open("wb") as file:
        file.truncate(8 * bounds.MAX_FILE_BYTES)
    assert_refused(plan(tmp_path / "file"), "larger than the limit of 256 MiB")
    with (tmp_path / "file").open("rb") as file:
        assert_refused(plan("-", 400, stdin=file), "larger than the limit of 256 MiB")

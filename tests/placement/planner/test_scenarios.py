from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.placement.planner.plain import plan
from tests.support.rules import violations

FILES = sorted((Path(__file__).parent / "scenarios").glob("*.yaml"))
CASES = [case for file in FILES for case in yaml.safe_load_all(file.read_text())]


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_a_worked_example_gets_its_layout(case):
    before = [dict(zip(("stream", "role", "streamer"), row.split(), strict=True)) for row in case.get("before", [])]
    streams = [{"sources": ["rtsp://127.0.0.1:9/source"]} | stream for stream in case["streams"]]
    cluster = {"streamers": case["streamers"], "streams": streams, "assignments": before}

    answer = plan(cluster)

    assert violations(cluster, answer) == []
    if "counts" in case:
        assert Counter(a["streamer"] for a in answer["assignments"]) == case["counts"]
    else:
        layout = [f"{a['stream']} {a['role']} {a['streamer']}" for a in answer["assignments"]]
        assert sorted(layout) == sorted(case["layout"])
    unmet = [f"{u['stream']} {u['role']} {u['streamer']}".strip() for u in answer["unmet"]]
    if "unmet_count" in case:
        assert len(unmet) == case["unmet_count"]
    else:
        assert sorted(unmet) == sorted(case.get("unmet", []))
    if "changes" in case:
        assert ["{action} {stream} {role} {streamer} {cause}".format(**c) for c in answer["changes"]] == case["changes"]

import json
import re

from headend.operations.errors import Code
from tests.support.manual import blocks, run_shell
from tests.support.processes import running_up
from tests.support.programs import ROOT, require


async def test_the_first_request_runs_as_shown(tmp_path, monkeypatch):
    require("curl")
    (script,) = [text for language, text in blocks("docs/workflows.md") if language == "sh"]
    async with running_up(tmp_path) as server:
        monkeypatch.setenv("HEADEND_SERVER", server.address)
        output = await run_shell(script.replace("127.0.0.1:7480", server.http))
    last = json.loads(output.splitlines()[-1])[-1]
    assert (last["eventType"], last["data"]["operationContext"]) == ("response.stream.delete.success", {"order": 7})


def test_the_table_of_failures_is_the_code():
    rows = re.findall(r"^\| `(\w+)` \| (\d+) \|.*\| (yes|no) \|$", (ROOT / "docs/workflows.md").read_text(), re.M)
    assert rows == [(code.word, str(code.value), "yes" if code.retryable else "no") for code in Code]

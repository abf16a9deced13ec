import json

from tests.support.manual import blocks, json_values, run_shell, within
from tests.support.processes import running_up
from tests.support.programs import require


async def test_the_grpcurl_commands_give_the_answers_that_the_page_shows(tmp_path):
    require("grpcurl")
    answers = 0
    async with running_up(tmp_path, "--signal-lost-after", "1m", "--offline-after", "2m") as server:
        for language, text in blocks("docs/api.md"):
            if language == "sh":
                output = await run_shell(text.replace("127.0.0.1:7400", server.address))
            else:
                assert any(within(json.loads(text), value) for value in json_values(output)), output
                answers += 1
    assert answers >= 3

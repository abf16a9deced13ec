"""What the console shows of the audit log."""

from collections.abc import Sequence

from headend.audit.records import actor_in_words
from headend.console.page_request import Json, PageRequest, to_json
from headend.console.search import or_search_problem
from headend.rpc.refusal import invalid
from headend.v1.audit_pb2 import ExplainChangesRequest, ListAuditRecordsRequest
from headend.v1.placement_pb2 import ListHistoryResponse

PAGE_SIZE = 50

_FIELDS = {"who": "actor", "action": "action", "stream": "stream", "streamer": "streamer", "target": "target"}


async def audit(page_request: PageRequest) -> Json:
    """Returns one page of records. A search has terms such as `stream:lobby`, and its other words name the actor."""

    async def page() -> Json:
        terms = {"action": page_request.query("action")} | _terms(page_request.query("search").split())
        request = ListAuditRecordsRequest(page_size=PAGE_SIZE, page_token=page_request.query("page"))
        for field, value in terms.items():
            setattr(request, field, value)
        listed = await page_request.call(request)
        records = [to_json(record) | {"who": actor_in_words(record.actor)} for record in listed.records]
        return {"records": records, "next_page_token": listed.next_page_token}

    return await or_search_problem(page_request, page(), {"records": []})


async def history_with_actors(
    page_request: PageRequest, stream: str, history: ListHistoryResponse | None
) -> Json | None:
    """Returns a stream's history, with `by` in each change that somebody caused."""
    if history is None:
        return None
    shown = to_json(history)
    [explained] = await page_request.try_calls(ExplainChangesRequest(stream=stream, changes=history.changes))
    for change, origin in zip(shown["changes"], explained.origins if explained else (), strict=False):
        if origin.HasField("actor"):
            change["by"] = actor_in_words(origin.actor)
    return shown


def _terms(words: Sequence[str]) -> dict[str, str]:
    terms = {"actor": " ".join(word for word in words if ":" not in word)}
    for key, colon, value in (word.partition(":") for word in words):
        if colon and key not in _FIELDS:
            raise invalid("filter", f"a term must begin with one of {', '.join(f'{each}:' for each in _FIELDS)}")
        if colon:
            terms[_FIELDS[key]] = value
    return terms

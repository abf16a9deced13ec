"""What the pages about operations show, and their one action."""

from headend.console.page_request import Json, PageRequest
from headend.console.search import or_search_problem
from headend.serving.filters import literal, pattern
from headend.v1.operations_pb2 import CancelOperationRequest, GetOperationRequest, ListOperationsRequest

PAGE_SIZE = 50


async def operations(page_request: PageRequest) -> Json:
    """Returns one page of operations. Each word of the search is looked for in their ids, sources and types."""
    terms = [pattern(word) for word in page_request.query("search").split()]
    if state := page_request.query("state"):
        terms.append(f"state={literal(state)}")
    request = ListOperationsRequest(filter=" ".join(terms), page_size=PAGE_SIZE, page_token=page_request.query("page"))
    return await or_search_problem(page_request, page_request.call_as_json(request), {"operations": []})


async def operation(page_request: PageRequest) -> Json:
    return await page_request.call_as_json(
        GetOperationRequest(id=page_request.query("id"), source=page_request.query("source"))
    )


async def cancel(page_request: PageRequest) -> Json:
    return await page_request.call_as_json(
        CancelOperationRequest(id=page_request.query("id"), source=page_request.query("source"))
    )

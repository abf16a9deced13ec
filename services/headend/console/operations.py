"""What the pages about operations show, and their one action."""

from headend.console.page_request import Json, PageRequest
from headend.serving.filters import literal
from headend.v1.operations_pb2 import CancelOperationRequest, GetOperationRequest, ListOperationsRequest

PAGE_SIZE = 50


async def operations(page_request: PageRequest) -> Json:
    terms = {"state": page_request.query("state"), "id": page_request.query("search").strip()}
    wanted = " ".join(f"{field}={literal(value)}" for field, value in terms.items() if value)
    request = ListOperationsRequest(filter=wanted, page_size=PAGE_SIZE, page_token=page_request.query("page"))
    return await page_request.call_as_json(request)


async def operation(page_request: PageRequest) -> Json:
    return await page_request.call_as_json(
        GetOperationRequest(id=page_request.query("id"), source=page_request.query("source"))
    )


async def cancel(page_request: PageRequest) -> Json:
    return await page_request.call_as_json(
        CancelOperationRequest(id=page_request.query("id"), source=page_request.query("source"))
    )

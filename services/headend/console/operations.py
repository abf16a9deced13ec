"""What the pages about operations show, and their one action."""

from headend.console.visit import Json, Visit
from headend.serving.filters import literal
from headend.v1.operations_pb2 import CancelOperationRequest, GetOperationRequest, ListOperationsRequest

PAGE_SIZE = 50


async def operations(visit: Visit) -> Json:
    terms = {"state": visit.asked("state"), "id": visit.asked("search").strip()}
    wanted = " ".join(f"{field}={literal(value)}" for field, value in terms.items() if value)
    request = ListOperationsRequest(filter=wanted, page_size=PAGE_SIZE, page_token=visit.asked("page"))
    return await visit.shown(request)


async def operation(visit: Visit) -> Json:
    return await visit.shown(GetOperationRequest(id=visit.asked("id"), source=visit.asked("source")))


async def cancel(visit: Visit) -> Json:
    return await visit.shown(CancelOperationRequest(id=visit.asked("id"), source=visit.asked("source")))

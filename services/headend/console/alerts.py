"""What the page of alerts shows."""

from headend.console.page_request import Json, PageRequest
from headend.console.search import or_search_problem
from headend.v1.operations_pb2 import AlertFilter, ListAlertsRequest

PAGE_SIZE = 50


async def alerts(page_request: PageRequest) -> Json:
    """Returns one page of alerts, of one kind or all, about the names that hold the searched text."""
    kind, search = page_request.query("kind"), page_request.query("search").strip()
    wanted = AlertFilter(types=[f"{kind}.*"] if kind else [], names=[f"*{search}*"] if search else [])
    request = ListAlertsRequest(filter=wanted, page_size=PAGE_SIZE, page_token=page_request.query("page"))
    page = await or_search_problem(page_request, page_request.call_as_json(request), {"alerts": []})
    for alert in page["alerts"]:
        del alert["details_json"]  # it can be large, and the page shows the summary
    return page

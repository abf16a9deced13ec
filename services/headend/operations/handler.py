"""What a handler is, and how one is found. Each file in `handlers/` is loaded, so adding one takes one file.

    @handles("blob.delete")
    async def delete(data: Delete, job: Job) -> Deleted: ...

A handler can be run more than once for one request: after a crash, a hand-back or a `NotYetError`. So it must be safe
to repeat, and keep in `job.notes` what it must not forget. It is stopped by being cancelled.
"""

import importlib
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import TYPE_CHECKING, Any, TypeVar, get_type_hints

from headend.model.errors import near_match
from headend.operations import handlers
from headend.operations.data import Data
from headend.operations.errors import Code, OperationError
from headend.operations.protocol import DEFAULT_VERSION, REQUEST, RESPONSE, Lane

if TYPE_CHECKING:
    from headend.operations.job import Job

__all__ = ["Handler", "Lane", "all_handlers", "handler_for", "handles"]

Run = Callable[[Any, "Job"], Awaitable[Data | None]]  # None ends with no response
R = TypeVar("R", bound=Run)


# Never offered as what a caller may have meant: someone who wanted to read could follow the hint.
_DESTRUCTIVE = re.compile(r"\b(delete|cancel|drain|rollkey|update|change)\b")
_DEADLINE_SECONDS = {Lane.SHORT: 300.0, Lane.TRANSFER: 6 * 3600.0, Lane.ENCODE: 24 * 3600.0}


@dataclass(frozen=True, slots=True)
class Handler:
    """A registered handler: its function, the type of its data, its responses' names and its limits."""

    run: Run
    data: type[Data]
    family: str  # such as `response.blob.copy`, to which `.scheduled` and `.canceled` are added
    success: str
    lane: Lane
    deadline_seconds: float  # from the first start, unless the request gives its own
    version: str | None  # None takes any
    dispatched: bool  # `.dispatched` follows the acknowledgement

    @property
    def name(self) -> str:
        """The `eventHandlerClassName` of its failures. Callers match on it, so a released value must not change."""
        return f"{self.run.__module__}.{self.run.__name__}"


_HANDLERS: dict[str, Handler] = {}


def handles(
    request: str,
    *,
    family: str = "",
    success: str = "",
    lane: Lane = Lane.SHORT,
    deadline_seconds: float | None = None,
    version: str | None = DEFAULT_VERSION,
    dispatched: bool = False,
    prefix: str = REQUEST,
) -> Callable[[R], R]:
    """Registers a function as the handler of a type of request.

    Names are given without `request.` and `response.`. `family` defaults to `request`, and `success` to the family's
    `.success`.
    """

    def register(run: R) -> R:
        if prefix + request in _HANDLERS:
            raise ValueError(f"{request} has two handlers")
        own = RESPONSE + (family or request)
        _HANDLERS[prefix + request] = Handler(
            run,
            get_type_hints(run)["data"],
            own,
            RESPONSE + success if success else f"{own}.success",
            lane,
            deadline_seconds or _DEADLINE_SECONDS[lane],
            version,
            dispatched,
        )
        return run

    return register


@cache
def all_handlers() -> Mapping[str, Handler]:
    """Imports every module in `handlers` once, and returns the handlers by type of request."""
    # pkgutil takes a folder that cannot be opened just now for an empty one, and that answer would be kept for good.
    for name in sorted(file.name for file in resources.files(handlers).iterdir()):
        if name.endswith(".py") and not name.startswith(("_", ".")):
            importlib.import_module(f"{handlers.__name__}.{name.removesuffix('.py')}")
    return _HANDLERS


def handler_for(event_type: str, data_version: str) -> Handler:
    """Returns the handler of a type and version of request. Raises OperationError if there is none."""
    if (handler := all_handlers().get(event_type)) is None:
        meant = near_match(event_type, (kind for kind in all_handlers() if kind.startswith(REQUEST)))
        hint = f": did you mean {meant}?" if meant and not _DESTRUCTIVE.search(meant) else ""
        raise OperationError(Code.UNKNOWN_REQUEST, f"there is no request of the type {event_type!r}{hint}")
    if handler.version not in (None, data_version, f"{data_version}.0"):
        message = f"{event_type} has the dataVersion {handler.version}, and not {data_version!r}"
        raise OperationError(Code.UNKNOWN_REQUEST, message)
    return handler

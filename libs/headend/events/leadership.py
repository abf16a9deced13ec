"""Keeps a process in the election for a topic's one writer."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import NoReturn

from headend.eventlog.log import EventLog, LogError, Writer
from headend.tasks.retries import OnError, repeat
from headend.tasks.supervision import Work, background

_PAUSE_SECONDS = 0.5


async def lead_forever(
    events: EventLog,
    topic: str,
    lead: Callable[[Writer], Awaitable[object]],
    *,
    on_error: OnError,
    also_on: tuple[type[Exception], ...] = (),
    on_standby: Callable[[], Work] | None = None,
) -> NoReturn:
    """Wait to become the topic's writer and run `lead`. When that ends, give the topic up, pause, and stand again.

    A `LogError` or one of `also_on` goes to `on_error`, which is usually an `ErrorLog` that `lead` clears. Any other
    error is raised. `on_standby` runs during each wait for the topic, and has been stopped before `lead` starts.
    """

    async def term() -> None:
        async with AsyncExitStack() as stack:
            async with background(*([on_standby()] if on_standby else [])):
                writer = await stack.enter_async_context(events.lead(topic))
            await lead(writer)

    await repeat(term, on=(LogError, *also_on), pause=_PAUSE_SECONDS, on_error=on_error)

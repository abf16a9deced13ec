"""Runs a piece of work again after an expected error, with a pause in between.

await retry(migrate, on=DatabaseDownError, pause=0.5, on_error=ErrorLog(log, "waiting: %s"))
await repeat(run_ffmpeg, on=OSError, pause=Backoff(0.5, 10, reset_after=30))
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NoReturn, TypeVar

import tenacity

T = TypeVar("T")
Errors = type[Exception] | tuple[type[Exception], ...]
OnError = Callable[[Exception], object]


@dataclass(frozen=True)
class Backoff:
    """Pauses that double from `first` up to `longest` seconds.

    An attempt that ran for longer than `reset_after` seconds counts as having worked, so the next pause is `first`.
    """

    first: float
    longest: float
    reset_after: float = math.inf


# Seconds, growing seconds, or a function that chooses them for each error. It may raise to end the retries.
Pause = float | Backoff | Callable[[Exception], float]


class ErrorLog:
    """Logs each error that it is called with, unless the one before read the same, so an outage takes one line.

    `message` has one `%s`, for the error.
    """

    def __init__(self, log: logging.Logger, message: str, *, level: int = logging.WARNING) -> None:
        self._log, self._message, self._level = log, message, level
        self._last: str | None = None

    def __call__(self, error: object) -> None:
        if self._last != (text := str(error)):
            self._last = text
            self._log.log(self._level, self._message, text)

    def clear(self) -> None:
        """Note a success, so that the next error is logged even if it reads like the last."""
        self._last = None


async def retry(
    attempt: Callable[[], Awaitable[T]],
    *,
    on: Errors,
    pause: Pause,
    when: Callable[[Exception], bool] = lambda _: True,
    give_up_after: float = math.inf,
    on_error: OnError | None = None,
) -> T:
    """Call `attempt` until it returns, and return its result.

    An error is retried if it is one of `on` and `when` accepts it. `on_error` sees it before the pause. Any other error
    is raised, as is one that comes more than `give_up_after` seconds after the start. That deadline interrupts no
    attempt: for one that does, put `asyncio.timeout` around the call.
    """
    expected = tenacity.retry_if_exception(lambda error: isinstance(error, on) and when(error))
    return await _run(attempt, expected, pause, give_up_after, on_error)


async def repeat(
    work: Callable[[], Awaitable[object]], *, on: Errors = (), pause: float | Backoff, on_error: OnError | None = None
) -> NoReturn:
    """Call `work` for ever, with a pause each time that it returns or raises one of `on`. Any other error is raised."""
    expected = tenacity.retry_if_exception_type(on) | tenacity.retry_if_result(lambda _: True)
    await _run(work, expected, pause, math.inf, on_error)
    raise AssertionError("every result is retried")


async def _run(
    work: Callable[[], Awaitable[T]],
    again: tenacity.retry_base,
    pause: Pause,
    give_up_after: float,
    on_error: OnError | None,
) -> T:
    """Drive tenacity by the loop's clock. Its own stops and waits read `time.monotonic`, which is never virtual."""
    now = asyncio.get_running_loop().time
    began = attempt_began = now()
    last_pause = 0.0

    async def attempt() -> T:
        nonlocal attempt_began
        attempt_began = now()
        return await work()

    def next_pause(state: tenacity.RetryCallState) -> float:
        nonlocal last_pause
        if callable(pause):
            return pause(error) if (error := _error_of(state)) else 0
        if not isinstance(pause, Backoff):
            return pause
        afresh = not last_pause or now() - attempt_began > pause.reset_after
        last_pause = pause.first if afresh else min(2 * last_pause, pause.longest)
        return last_pause

    def report(state: tenacity.RetryCallState) -> None:
        if on_error and (error := _error_of(state)):
            on_error(error)

    retrying = tenacity.AsyncRetrying(
        sleep=asyncio.sleep,
        retry=again,
        wait=next_pause,
        stop=lambda _: now() - began > give_up_after,
        before_sleep=report,
        reraise=True,
    )
    result: T = await retrying(attempt)
    return result


def _error_of(state: tenacity.RetryCallState) -> Exception | None:
    error = state.outcome.exception() if state.outcome else None
    return error if isinstance(error, Exception) else None

"""Waiting on a condition instead of sleeping."""

import asyncio
import inspect
import time


async def eventually(condition, timeout=30.0, *, interval=0.05):
    """Call `condition`, plain or async, until it gives something true, and return that. Its exceptions pass through."""
    deadline = time.monotonic() + timeout
    result = None
    while (left := deadline - time.monotonic()) > 0:
        result = condition()
        if inspect.isawaitable(result):
            limit = asyncio.timeout(left)
            try:
                async with limit:
                    result = await result
            except TimeoutError:
                if not limit.expired():
                    raise
                raise AssertionError(f"{_name(condition)} was still running after {timeout} s") from None
        if result:
            return result
        await asyncio.sleep(interval)
        interval = min(interval * 1.2, max(interval, 0.2))
    raise AssertionError(f"{_name(condition)} still gave {result!r} after {timeout} s")


def _name(condition):
    return getattr(condition, "__qualname__", repr(condition))


def block_until(condition, timeout=60.0):
    """`eventually`, for code that is not async."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{_name(condition)} still gave {result!r} after {timeout} s"
        time.sleep(0.05)
    return result

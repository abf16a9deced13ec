"""Stopping a producer without waiting for what it has yet to send.

`stop()` first delivers every batch, and retries for ever while it cannot. Cancelling it leaves those retries running.
"""

import asyncio

from aiokafka import AIOKafkaProducer


async def abandon(producer: AIOKafkaProducer) -> None:
    accumulator = producer._message_accumulator
    await _cancel_tasks_of(producer._sender)
    # asyncio would log the errors that aiokafka leaves in these.
    futures = [producer._txn_manager._transaction_waiter]
    # A batch that awaits a retry is queued again, yet expects to be among those in flight when it ends.
    accumulator._pending_batches.update(*accumulator._batches.values())
    futures += [future for batch in accumulator._pending_batches for future in (batch.future, batch._drain_waiter)]
    for future in futures:
        if future and not future.cancel() and not future.cancelled():
            future.exception()
    await producer.stop()


async def _cancel_tasks_of(owner: object) -> None:
    def runs_method_of_owner(task: asyncio.Task[object]) -> bool:
        frame = getattr(task.get_coro(), "cr_frame", None)
        if frame is None or frame.f_globals.get("__name__") != owner.__module__:
            return False
        return frame.f_locals.get("self") is owner

    while tasks := list(filter(runs_method_of_owner, asyncio.all_tasks())):
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

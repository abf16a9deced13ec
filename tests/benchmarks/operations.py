"""The rate of short operations with a short queue and with a long one, from the server's own times.

The queue is filled while no worker runs. The rate is that of the first operations to end after one starts.
"""

import asyncio
import statistics
import tempfile
from pathlib import Path

from sqlalchemy import func, select

from headend.operations.engine.admission import accept
from headend.operations.protocol import Request
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import Outbox
from headend.operations.storage.tables import OPERATION, SCHEMA
from headend.sql.database import Database
from tests.support.processes import Server
from tests.support.waiting import eventually

RUNS = 5
DATA = {"operationContext": {}, "storageAccountName": "local", "containerName": "bench"}


async def rates(queued):
    """Operations a second: over the first 100, and over all."""
    with tempfile.TemporaryDirectory(prefix="headend-bench-") as folder:
        server = Server(Path(folder), "serve", "operations")
        server.data.mkdir()
        database = Database(server.data / "operations.db")
        await database.write(SCHEMA.migrate)
        requests = [(Request(str(n), "", "request.blob.container.create", "1.0", "", DATA), "") for n in range(queued)]
        await accept(OperationStore(database, Outbox(topics=False)), requests)
        columns = OPERATION.c

        def ended():
            return database.read(lambda sql: sql.scalar(select(func.count()).where(columns.end_time > 0)) == queued)

        async with server:
            await eventually(ended, 600, interval=0.5)
        rows = await database.read(lambda sql: sql.execute(select(OPERATION).order_by(columns.end_time)).all())
        database.close()
    assert {row.state for row in rows} == {"succeeded"}
    start = min(row.start_time for row in rows)
    return 100 / (rows[99].end_time - start), queued / (rows[-1].end_time - start)


def main():
    print("| Queued | The first 100, a second | All, a second |\n|---|---|---|")
    for queued in (100, 10_000):
        first, whole = map(statistics.median, zip(*(asyncio.run(rates(queued)) for _ in range(RUNS)), strict=True))
        print(f"| {queued:,} | {first:,.0f} | {whole:,.0f} |", flush=True)


if __name__ == "__main__":
    main()

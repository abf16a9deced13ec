"""Every edge of a namespace may serve one stream, and that stream's layout must fit in one record of the log."""

from sqlalchemy import Connection, func, select

from headend.inventory.tables import STREAMER
from headend.model import bounds
from headend.model.streamer import Kind
from headend.rpc.throttle import exhausted


def check_edges(sql: Connection) -> None:
    """Call it at the end of a write: an apply adds before it prunes."""
    columns = STREAMER.c
    edges = select(columns.namespace, func.count()).where(columns.kind == Kind.EDGE.value).group_by(columns.namespace)
    for namespace, count in sql.execute(edges).all():
        if count > bounds.MAX_EDGES:
            raise exhausted(
                f"the namespace {namespace!r} would have {count:,} edges; the limit is {bounds.MAX_EDGES:,}"
            )

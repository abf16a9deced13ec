"""The limit on the edges of one namespace."""

from sqlalchemy import Connection, func, select

from headend.inventory.storage.tables import STREAMER
from headend.model.streamer import Kind
from headend.serving.parts import check_edge_counts


def check_edges(sql: Connection) -> None:
    """Refuse a write that leaves a namespace with too many edges. Call it last: an apply adds before it prunes."""
    columns = STREAMER.c
    edges = select(columns.namespace, func.count()).where(columns.kind == Kind.EDGE.value).group_by(columns.namespace)
    check_edge_counts((namespace, count) for namespace, count in sql.execute(edges).all())

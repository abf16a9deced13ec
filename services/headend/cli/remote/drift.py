"""Compares a cluster file with the settings that are stored."""

from collections.abc import Sequence
from typing import Any

import grpc

from headend.cli.flags.client import Servers
from headend.cli.remote.client import RefusedError, ServiceClient, inventory_client
from headend.cli.remote.resources import STREAMERS, STREAMS, ResourceApi, sees_secrets
from headend.cli.terminal.output import Row
from headend.cli.terminal.progress import progress
from headend.clusterfile.differences import as_a_reader_sees, differences
from headend.model.cluster import Cluster
from headend.model.streamer import with_kept_switches

_MOST_READ_SINGLY = 20


async def cluster_differences(servers: Servers, cluster: Cluster, *, prune: bool) -> Row:
    """Returns the `differences` that an apply would make, and `secrets_compared`, which needs an admin's token."""
    with progress("comparing settings"):
        async with inventory_client(servers) as client:
            secrets = await sees_secrets(client)
            old_streamers = await _stored(client, STREAMERS, [each.name for each in cluster.streamers], prune)
            old_streams = await _stored(client, STREAMS, [each.name for each in cluster.streams], prune)
    streamers = {
        each.name: with_kept_switches(
            each,
            old_streamers.get(each.name, each),
            cordoned=each.name in cluster.keep_cordoned,
            draining=each.name in cluster.keep_draining,
        )
        for each in cluster.streamers
    }
    streams = {each.name: each if secrets else as_a_reader_sees(each) for each in cluster.streams}
    rows = [*_compared(old_streamers, streamers, prune), *_compared(old_streams, streams, prune)]
    return {"differences": rows, "secrets_compared": secrets}


def _compared(old: dict[str, Any], new: dict[str, Any], prune: bool) -> list[Row]:
    names = sorted(new.keys() | old.keys() if prune else new)
    return [row for name in names for row in differences(old.get(name), new.get(name))]


async def _stored(
    client: ServiceClient, resource: ResourceApi[Any], names: Sequence[str], prune: bool
) -> dict[str, Any]:
    messages = []
    if prune or len(names) > _MOST_READ_SINGLY:
        messages = (await resource.list(client)).messages
    else:
        for name in names:
            try:
                messages.append(await resource.get(client, name))
            except RefusedError as error:
                if error.code is not grpc.StatusCode.NOT_FOUND:
                    raise
    return {message.name: resource.from_proto(message) for message in messages}

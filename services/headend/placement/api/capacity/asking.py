"""Checks a question about capacity, and has a process of its own answer it."""

import asyncio
import pickle
import sys
from base64 import b64decode
from collections.abc import Set
from contextlib import closing
from typing import Final

import grpc

from headend.model.cluster import Cluster
from headend.model.names import valid_stream_name, valid_streamer_name, valid_zone
from headend.placement.api.explain.labels import suggestion
from headend.programs.children import Children
from headend.rpc.refusal import RefusalError, checked, exhausted, invalid
from headend.v1.capacity_pb2 import GetCapacityRequest, GetCapacityResponse

MAX_STREAMERS: Final = 2_000
MAX_STREAMS: Final = 20_000
MAX_ZONES: Final = 100


def checked_request(request: GetCapacityRequest) -> GetCapacityRequest:
    """Returns the request with its names in their normal form, or refuses it."""
    if len(request.zones) > MAX_ZONES:
        raise invalid("zones", f"may name {MAX_ZONES} zones at most")
    if request.zones and not request.like_streamer:
        raise invalid("zones", "says where added machines stand, so it needs like_streamer")
    if "" in request.zones:
        raise invalid("zones", "must not hold an empty name")
    stream, streamer = request.like_stream, request.like_streamer
    return GetCapacityRequest(
        like_stream=stream and checked("like_stream", stream, valid_stream_name),
        like_streamer=streamer and checked("like_streamer", streamer, valid_streamer_name),
        zones=[checked(f"zones[{index}]", zone, valid_zone) for index, zone in enumerate(request.zones)],
        every_role=request.every_role,
    )


def check_size(streamers: int, streams: int) -> None:
    if streamers > MAX_STREAMERS or streams > MAX_STREAMS:
        raise exhausted(
            f"capacity is worked out for {MAX_STREAMERS:,} streamers and {MAX_STREAMS:,} streams at most,"
            f" and this cluster has {streamers:,} and {streams:,}"
        )


async def ask(cluster: Cluster, request: GetCapacityRequest) -> GetCapacityResponse:
    """Answers a request that `checked_request` returned. Cancelling this kills the process."""
    question = await asyncio.to_thread(_question, cluster, request)
    command = sys.executable, "-P", "-m", "headend.placement.api.capacity.worker"
    with closing(Children()) as children:
        async with children.running(*command, piped=True) as worker:
            output, _ = await worker.communicate(question)
    if worker.returncode:
        raise RuntimeError(f"capacity's process ended with {worker.returncode}: {output.decode(errors='replace')}")
    return GetCapacityResponse.FromString(b64decode(output.splitlines()[-1]))  # a warning may come before it


def _question(cluster: Cluster, request: GetCapacityRequest) -> bytes:
    _require("stream", request.like_stream, {stream.name for stream in cluster.streams})
    _require("streamer", request.like_streamer, {streamer.name for streamer in cluster.streamers})
    return pickle.dumps((cluster, request.SerializeToString()))


def _require(noun: str, name: str, names: Set[str]) -> None:
    if name and name not in names:
        message = f"there is no {noun} named {name!r}{suggestion(name, names)}"
        raise RefusalError(grpc.StatusCode.NOT_FOUND, message.removesuffix("."))

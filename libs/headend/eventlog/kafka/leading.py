"""Winning a topic's election, and keeping the lead."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from headend.eventlog.kafka.brokers import Brokers
from headend.eventlog.kafka.failures import FAILURES
from headend.eventlog.kafka.internals.election import Candidate
from headend.eventlog.kafka.topics import Topic, warn_of_weak_replication
from headend.eventlog.kafka.writer import KafkaWriter
from headend.eventlog.log import DeposedError, LogError
from headend.tasks.supervision import background

log = logging.getLogger("headend.eventlog")

_HEARTBEAT_SECONDS = 0.25
_INSPECT_SECONDS = 1.0
_COORDINATOR_SECONDS = 30  # for Kafka to replace the group's coordinator
LEAVE_SECONDS = 2


@asynccontextmanager
async def take_topic(
    topic: Topic, candidate: Candidate, session_seconds: float, compression: str | None
) -> AsyncIterator[KafkaWriter]:
    """Wait to win the election, and fence the earlier writers."""
    while True:
        await _win(topic.brokers, candidate)
        writer = KafkaWriter(topic, candidate, compression)
        try:
            async with background(_keep_the_lead(topic.brokers, candidate, writer, session_seconds)):
                with suppress(DeposedError):
                    await writer.fence()
                if writer.valid:
                    chores = _keep_inspecting(topic, writer), _keep_beginning(topic, writer), _check_replication(topic)
                    async with background(*chores):
                        yield writer
                    return
        finally:
            if not writer.valid:
                log.info("lost the lead of %s: %s", topic.name, writer.reason)
            writer.close()
        await leave(topic.brokers, candidate)


async def leave(brokers: Brokers, candidate: Candidate) -> None:
    """Leave the group, if Kafka can be told soon."""
    candidate.resign()
    if brokers.answering:
        with suppress(LogError):
            await brokers.until_answered(candidate.leave, LEAVE_SECONDS)


async def _win(brokers: Brokers, candidate: Candidate) -> None:
    await brokers.until_answered(candidate.heartbeat)
    while not candidate.leading:
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        await brokers.until_answered(candidate.heartbeat)


async def _keep_the_lead(brokers: Brokers, candidate: Candidate, writer: KafkaWriter, session_seconds: float) -> None:
    """Send heartbeats, and end the writer when a standby may have replaced it.

    A new coordinator gives each member a new session, so the writer outlasts a silent one while other brokers answer.
    """
    heard_at = time.monotonic()

    async def beat() -> None:
        nonlocal heard_at
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            await brokers.until_answered(candidate.heartbeat, _COORDINATOR_SECONDS)
            heard_at = time.monotonic()

    try:
        async with background(beat()):
            while brokers.answering or time.monotonic() - heard_at < session_seconds:
                brokers.check_open()
                await brokers.wait_for_departure(_HEARTBEAT_SECONDS)
        writer.invalidate(f"cannot write to {candidate.group}: no broker has answered for {session_seconds:g} s")
    except LogError as error:
        writer.invalidate(str(error))


async def _keep_inspecting(topic: Topic, writer: KafkaWriter) -> None:
    with suppress(LogError):  # which has ended the writer
        while True:
            await topic.brokers.wait_for_departure(_INSPECT_SECONDS)
            await writer.inspect()


async def _keep_beginning(topic: Topic, writer: KafkaWriter) -> None:
    """Not on the topics that other programs read: the marker of an unused transaction would count as their lag."""
    with suppress(LogError):  # which has ended the writer
        while topic.compacted:
            await writer.begin_ahead()


async def _check_replication(topic: Topic) -> None:
    with suppress(LogError, *FAILURES):
        await warn_of_weak_replication(topic)

"""Single connections to a broker, for the election and for metadata.

aiokafka's clients cannot send those requests. They also report a refused password or certificate only as "unable to
bootstrap", and wait out a silent broker before they try the next.
"""

import asyncio
from typing import Any

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, collect_hosts
from aiokafka.protocol.admin import ApiVersionRequest

from headend.eventlog.kafka.failures import NO_CONNECTION, RefusedError
from headend.eventlog.kafka.security import Security, TokenLogin

Address = tuple[str, int]
Connection = Any  # aiokafka has no type annotations

JOIN_SECONDS = 12  # a join waits for the other members, for as long as the longest session
_CONNECT_SECONDS = 5


def parse_addresses(text: str) -> list[Address]:
    try:
        addresses = [(host, port) for host, port, _ in collect_hosts(text, randomize=False)]
    except ValueError:
        addresses = []
    if not addresses or not all(host and "/" not in host and 0 < port < 65536 for host, port in addresses):
        raise ValueError(f"{text!r} is not HOST:PORT, or several of them with commas between")
    return addresses


def check(error_code: int) -> None:
    """Raise the error that a Kafka error code stands for, if any."""
    if error_code:
        raise errors.for_code(error_code)()


async def connect(address: Address, security: Security) -> Connection:
    """Connect and log in. Raises RefusedError if a setting is at fault."""
    options = security.connection_options()
    connection = AIOKafkaConnection(*address, client_id="headend", request_timeout_ms=JOIN_SECONDS * 1000, **options)
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            await connection.connect()
            if isinstance(security.login, TokenLogin):
                await _confirm_token(connection)
    except BaseException as error:
        connection.close()
        if isinstance(error, Exception) and (why := security.diagnose(error)):
            raise RefusedError(why) from None
        raise
    return connection


async def _confirm_token(connection: Connection) -> None:
    """aiokafka takes the broker's rejection of a token for success. The next request shows which it was."""
    try:
        check((await connection.send(ApiVersionRequest())).error_code)
    except (*NO_CONNECTION, errors.IllegalSaslStateError):
        raise errors.SaslAuthenticationFailed from None

"""Which of Kafka's errors are worth waiting out."""

from aiokafka import errors

NO_CONNECTION = (OSError, errors.KafkaConnectionError)  # TimeoutError is an OSError
FAILURES = (OSError, errors.KafkaError)
# These pass, though aiokafka does not call them retriable. The newer codes of a change of leader are unknown to it.
_TRANSIENT = (
    errors.BrokerNotAvailableError,
    errors.ConcurrentTransactions,
    errors.InvalidReplicationFactorError,
    errors.KafkaTimeoutError,
    errors.OffsetOutOfRangeError,
    errors.OutOfOrderSequenceNumber,
    errors.InvalidProducerIdMapping,
    errors.InvalidTxnState,
    errors.ReplicaNotAvailableError,
    errors.UnknownError,
)


class RefusedError(ConnectionError):
    """TLS or the login failed. That is waited out like an outage, since it may be fixed on the broker."""


def may_pass(error: BaseException) -> bool:
    if type(error) is errors.KafkaError and error.__cause__:  # how the clients report the end of a background task
        return may_pass(error.__cause__)
    return isinstance(error, NO_CONNECTION + _TRANSIENT) or getattr(error, "retriable", False)


def describe(error: BaseException) -> str:
    return str(error) or type(error).__name__

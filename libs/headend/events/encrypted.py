"""Encrypts the secrets in the records of inventory's topic. The rest of a record stays readable without a key.

Inventory encrypts as it publishes, and only the renderer decrypts: placement plans with what a read-only caller sees.
"""

from google.protobuf.message import DecodeError

from headend.encryption.cipher import MARK, Cipher, DamagedValueError
from headend.eventlog.log import Record
from headend.events.topics import CLUSTER_KEY, STREAM_PREFIX
from headend.model.names import HIDDEN
from headend.model.urls import redacted_referer, redacted_source
from headend.v1.events_pb2 import ClusterRecord, StreamRecord


def encrypted(key: str, value: bytes | None, cipher: Cipher) -> bytes | None:
    """Returns a record's value as it is to be published."""
    if not (cipher.header and value):
        return value
    if key == CLUSTER_KEY:
        cluster = ClusterRecord.FromString(value)
        cluster.encrypted_secret, cluster.secret = cipher.encrypt(cluster.secret, key.encode()), b""
        return cluster.SerializeToString()
    if not key.startswith(STREAM_PREFIX):
        return value
    record = StreamRecord.FromString(value)
    stream = record.stream
    record.encrypted_stream = cipher.encrypt(stream.SerializeToString(), key.encode())
    stream.sources[:] = map(redacted_source, stream.sources[:])
    stream.play_token, stream.publish_key = stream.play_token and HIDDEN, stream.publish_key and HIDDEN
    if stream.source_options.referer:
        stream.source_options.referer = redacted_referer(stream.source_options.referer)
    return record.SerializeToString()


def decrypted(record: Record, cipher: Cipher) -> Record:
    """Returns a record as it was before `encrypted`. Raises MissingKeyError.

    One that its own key does not open comes back as a damaged record, for which a reader keeps the value before it.
    """
    key, value, headers = record
    if not value or MARK not in value:
        return record
    try:
        if key == CLUSTER_KEY and (cluster := ClusterRecord.FromString(value)).encrypted_secret:
            cluster.secret, cluster.encrypted_secret = cipher.decrypt(cluster.encrypted_secret, key.encode()), b""
            value = cluster.SerializeToString()
        elif key.startswith(STREAM_PREFIX) and (stream := StreamRecord.FromString(value)).encrypted_stream:
            stream.stream.ParseFromString(cipher.decrypt(stream.encrypted_stream, key.encode()))
            stream.encrypted_stream = b""
            value = stream.SerializeToString()
    except (DecodeError, DamagedValueError):
        value = b""
    return Record(key, value, headers)


def is_behind(record: Record, cipher: Cipher) -> bool:
    """Tells whether a record has secrets that are not under the cipher's first key."""
    key, value, _ = record
    return value is not None and (key == CLUSTER_KEY or key.startswith(STREAM_PREFIX)) and cipher.header not in value

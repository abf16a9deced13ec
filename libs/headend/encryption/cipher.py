"""Encrypts one value with AES-256-SIV (RFC 5297), as `MARK`, the id of the key, and the ciphertext.

SIV needs no nonce, so no number of writes wears a key out, and an encrypted column can be searched for a whole value.
It shows whether two values of one purpose are equal, and how long they are.

`cryptography` is imported at the first key: its OpenSSL takes some megabytes in a process that may need none.
"""

from collections.abc import Sequence
from functools import cached_property
from hashlib import sha256

KEY_BYTES = 64
MARK = b"\0headend"  # no protobuf message, MessagePack map or JSON text begins so
HEADER_BYTES = len(MARK) + 4
NO_KEY = "none"
PLAIN_HEADER = MARK + bytes(4)  # goes before a plain value that happens to begin with the mark


class MissingKeyError(Exception):
    """A value is encrypted under a key that this process lacks."""


class DamagedValueError(MissingKeyError):
    """A value names a key that this process has, and that key does not open it."""


def key_id(key: bytes | None) -> str:
    return NO_KEY if key is None else sha256(b"headend key id" + key).hexdigest()[:8]


class Cipher:
    """Encrypts with the first key, and decrypts with any. A first key of None leaves values plain.

    `source` is the file that the keys came from, for messages.
    """

    def __init__(self, keys: Sequence[bytes | None] = (None,), source: str = "") -> None:
        self.keys = tuple(dict.fromkeys(keys))
        self._source = source
        self._by_header = {}
        for key in filter(None, self.keys):
            from cryptography.hazmat.primitives.ciphers.aead import AESSIV

            self._by_header[MARK + bytes.fromhex(key_id(key))] = AESSIV(key)
        self.key_id = key_id(keys[0]) if keys[0] else ""  # empty if it does not encrypt
        self.header = MARK + bytes.fromhex(self.key_id) if self.key_id else b""  # of what it encrypts

    def encrypt(self, value: bytes, purpose: bytes) -> bytes:
        """The result decrypts only with the same `purpose`. An empty value stays empty."""
        if self.header and value:
            return self.header + self._by_header[self.header].encrypt(value, [purpose])
        return PLAIN_HEADER + value if value.startswith(MARK) else value

    def decrypt(self, stored: bytes, purpose: bytes) -> bytes:
        """Returns a plain value as it is. Raises MissingKeyError."""
        if not stored.startswith(MARK):
            return stored
        header, rest = stored[:HEADER_BYTES], stored[HEADER_BYTES:]
        if header == PLAIN_HEADER:
            return rest
        self.require(header)
        from cryptography.exceptions import InvalidTag

        try:
            return self._by_header[header].decrypt(rest, [purpose])
        except (InvalidTag, ValueError):
            raise DamagedValueError(f"an encrypted value of {purpose.decode()} is damaged") from None

    @cached_property
    def each_alone(self) -> "list[Cipher]":
        """A cipher for every form in which a value may be stored: plain, and under each key."""
        return [PLAIN, *(Cipher([key]) for key in self.keys if key)]

    def require(self, header: bytes) -> None:
        """Raises MissingKeyError unless it can decrypt the values that begin with this header."""
        if header != PLAIN_HEADER and header not in self._by_header:
            cure = (
                f"which {self._source} lacks: add that key's line to it, or give the right file as --key-file"
                if self._source
                else "and this server has no key file: start it with --key-file"
            )
            raise MissingKeyError(f"secrets are encrypted under the key {header[len(MARK) :].hex()}, {cure}")


PLAIN = Cipher()

"""Column types whose values are encrypted under the database's key file. Callers read and write plain values.

A column of either type needs nothing more: `reencryption` finds it. SQL can tell only whether it is empty or null, and
`matching` finds a whole value. A statement that bypasses SQLAlchemy's types must take its values from `stored`
or `stored_values`.
"""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import Column, ColumnElement, Connection, Dialect, LargeBinary, Text, TypeDecorator, type_coerce

from headend.encryption.cipher import HEADER_BYTES, MARK, PLAIN_HEADER, Cipher
from headend.encryption.key_file import NO_KEY_FILE, KeyFile

V = TypeVar("V", bytes, str)

# Each engine has a dialect of its own, and that is all that a type is told of the database.
_KEY_FILES: WeakKeyDictionary[Dialect, KeyFile] = WeakKeyDictionary()
_TEXT_MARK = b64encode(MARK).decode()[: len(MARK) * 8 // 6]


def use_key_file(dialect: Dialect, key_file: KeyFile) -> None:
    _KEY_FILES[dialect] = key_file


def cipher_of(dialect: Dialect) -> Cipher:
    return _KEY_FILES.get(dialect, NO_KEY_FILE).cipher


class Encrypted(TypeDecorator[V], Generic[V]):
    """`purpose` is part of the stored format: a value decrypts only in a column with the same one."""

    mark: V  # begins every encrypted value
    header_length: int

    def __init__(self, purpose: str) -> None:
        super().__init__()
        self.purpose = purpose

    def encrypt(self, value: V, cipher: Cipher) -> V:
        raise NotImplementedError

    def decrypt(self, stored: V, cipher: Cipher) -> V:
        raise NotImplementedError

    def written(self, ciphertext: bytes) -> V:
        """Returns a cipher's output, or its header, as the column holds it."""
        raise NotImplementedError

    def read(self, stored: V) -> bytes:
        """The reverse of `written`."""
        raise NotImplementedError

    def process_bind_param(self, value: V | None, dialect: Dialect) -> V | None:
        return value and self.encrypt(value, cipher_of(dialect))

    def process_result_value(self, value: V | None, dialect: Dialect) -> V | None:
        return self.decrypt(value, cipher_of(dialect)) if value and value.startswith(self.mark) else value


class EncryptedBytes(Encrypted[bytes]):
    """Takes the place of `LargeBinary`."""

    impl = LargeBinary
    cache_ok = True
    mark = MARK
    header_length = HEADER_BYTES

    def encrypt(self, value: bytes, cipher: Cipher) -> bytes:
        return cipher.encrypt(value, self.purpose.encode())

    def decrypt(self, stored: bytes, cipher: Cipher) -> bytes:
        return cipher.decrypt(stored, self.purpose.encode())

    def written(self, ciphertext: bytes) -> bytes:
        return ciphertext

    def read(self, stored: bytes) -> bytes:
        return stored


class EncryptedText(Encrypted[str]):
    """Takes the place of `Text`. An encrypted value is held in base64."""

    impl = Text
    cache_ok = True
    mark = _TEXT_MARK
    header_length = HEADER_BYTES * 4 // 3

    def encrypt(self, value: str, cipher: Cipher) -> str:
        if cipher.header and value:
            return self.written(cipher.encrypt(value.encode(), self.purpose.encode()))
        return self.written(PLAIN_HEADER + value.encode()) if value.startswith(self.mark) else value

    def decrypt(self, stored: str, cipher: Cipher) -> str:
        if not stored.startswith(self.mark):
            return stored
        return cipher.decrypt(self.read(stored), self.purpose.encode()).decode()

    def written(self, ciphertext: bytes) -> str:
        return b64encode(ciphertext).decode()

    def read(self, stored: str) -> bytes:
        return b64decode(stored)


def as_stored(column: Column[Any]) -> ColumnElement[Any]:
    """Returns an encrypted column as an expression that neither encrypts nor decrypts."""
    assert isinstance(column.type, Encrypted)
    return type_coerce(column, column.type.impl_instance)


def stored(sql: Connection, columns: Sequence[Column[Any]], rows: Sequence[Sequence[Any]]) -> Sequence[Sequence[Any]]:
    """Returns rows of values for these columns, as the columns hold them."""
    cipher, changed = cipher_of(sql.dialect), list(rows)
    for index, kind in enumerate(column.type for column in columns):
        if isinstance(kind, Encrypted):
            for number, row in enumerate(changed):
                if (value := row[index]) and (cipher.header or value.startswith(kind.mark)):
                    changed[number] = (*row[:index], kind.encrypt(value, cipher), *row[index + 1 :])
    return changed


def stored_values(sql: Connection, column: Column[Any], values: Sequence[Any]) -> Sequence[Any]:
    """Returns values for one column, as it holds them."""
    if not isinstance(kind := column.type, Encrypted):
        return values
    cipher, mark = cipher_of(sql.dialect), kind.mark
    # One search of them all is far quicker than a look at the start of each.
    if not cipher.header and mark not in mark[:0].join(filter(None, values)):
        return values
    return [value and kind.encrypt(value, cipher) for value in values]


def matching(sql: Connection, column: Column[Any], value: str) -> ColumnElement[bool]:
    """Returns the condition that an encrypted column holds this value, whichever key it is under."""
    kind, keys = column.type, cipher_of(sql.dialect).each_alone
    assert isinstance(kind, Encrypted)
    return as_stored(column).in_([kind.encrypt(value, cipher) for cipher in keys])

"""A mapping that starts as another one, and copies each value when it is first asked for."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import TypeVar, cast

V = TypeVar("V")


class TooLargeError(Exception):
    """A trial would have to look at too much of the cluster. Nothing has happened to the real planner."""


class _Overlay(MutableMapping[str, V]):
    """Holds the values that were asked for or set, and the keys that were deleted."""

    def __init__(self, base: Mapping[str, V], copy: Callable[[str, V], V]) -> None:
        self._base, self._copy = base, copy
        self._own: dict[str, V] = {}
        self._deleted: set[str] = set()
        self._size = len(base)

    def __contains__(self, key: object) -> bool:
        return key in self._own or (key in self._base and key not in self._deleted)

    def __getitem__(self, key: str) -> V:
        if key not in self._own:
            if key in self._deleted:
                raise KeyError(key)
            self._own[key] = self._copy(key, self._base[key])
        return self._own[key]

    def __setitem__(self, key: str, value: V) -> None:
        self._size += key not in self
        self._own[key] = value

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._size -= 1
        self._own.pop(key, None)
        self._deleted.add(key)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[str]:
        raise TooLargeError


def overlay(base: Mapping[str, V], copy: Callable[[str, V], V] = lambda _, value: value) -> dict[str, V]:
    """Returns what serves as a deep copy of `base`, for as long as that does not change, and takes no time to make.

    `copy` gets a key and its value. Going through all the keys raises TooLargeError.
    """
    return cast("dict[str, V]", _Overlay(base, copy))

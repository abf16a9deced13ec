"""Declares the immutable classes of which a large cluster makes one for each stream or each report."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def value_class(cls: type[T]) -> type[T]:
    """Make a hashable dataclass whose fields mypy keeps read-only.

    `frozen=True` would check that at run time too, and makes an instance five times as slow to build.
    """
    return dataclass(slots=True, unsafe_hash=True)(cls)

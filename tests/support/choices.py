"""The values that a command's flag or argument may take."""

from enum import EnumType


def choices_of(parameter):
    """Empty unless its type is an enum."""
    kind = parameter.type_descriptor.annotation
    return [member.value for member in kind] if isinstance(kind, EnumType) else []

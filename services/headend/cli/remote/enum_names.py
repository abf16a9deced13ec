"""Enum values as the cluster file spells them. A newer server may send one that this release does not know."""

from collections.abc import Mapping

from google.protobuf.descriptor import EnumDescriptor


def enum_name(names: Mapping[int, str], number: int) -> str:
    """Returns the name that `names` gives an enum's number, or `unknown_N` for a number that it lacks."""
    return names.get(number) or f"unknown_{number}"


def proto_enum_name(enum: EnumDescriptor, prefix: str, number: int) -> str:
    """Returns an enum value's protobuf name in lower case, without its prefix. It is for enums that the model lacks."""
    value = enum.values_by_number.get(number)
    return value.name.removeprefix(f"{prefix}_").lower() if value else f"unknown_{number}"

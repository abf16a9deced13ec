"""From settings to a cluster file that reads back as the same settings."""

import json
from dataclasses import fields, is_dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any

import yaml

from headend.model.cluster import Cluster
from headend.model.duration import format_duration

_UNWRAPPED = 2**30


def settings_of(record: Any, *, defaults: bool = False) -> dict[str, Any]:
    """Returns a stream's or a streamer's settings as the file spells them.

    Defaults are left out unless `defaults` is set. A retention is always written, because it decides when recordings
    are deleted.
    """
    return {
        field.name: _plain(value, defaults)
        for field in fields(record)
        if (value := getattr(record, field.name)) != field.default or defaults or isinstance(value, timedelta)
    }


def cluster_yaml(cluster: Cluster, *, defaults: bool = False) -> str:
    return as_yaml_text(cluster_document(cluster, defaults))


def cluster_json(cluster: Cluster) -> str:
    return as_json_text(cluster_document(cluster))


def as_json_text(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def as_yaml_text(document: dict[str, Any]) -> str:
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=_UNWRAPPED)


def cluster_document(cluster: Cluster, defaults: bool = False) -> dict[str, Any]:
    lists = {"streamers": cluster.streamers, "streams": cluster.streams}
    return {
        key: [settings_of(each, defaults=defaults) for each in entries] for key, entries in lists.items() if entries
    }


def _plain(value: Any, defaults: bool) -> Any:
    if isinstance(value, StrEnum):
        return value.value
    if isinstance(value, tuple):
        return [_plain(item, defaults) for item in value] if value and is_dataclass(value[0]) else list(value)
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return settings_of(value, defaults=defaults) if is_dataclass(value) else value

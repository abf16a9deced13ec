"""The steps of a key's rotation. No I/O.

Streamers get their configs at different moments. So a new key is first accepted, then given out, and only later are the
earlier ones refused: whichever step two streamers are at, each accepts what the other presents.
"""

from headend.inventory.storage.repository import timestamp
from headend.v1.keys_pb2 import KeyVersions

MAX_EXPIRING = 8


class TooManyKeysError(ValueError):
    """More earlier keys would be accepted than a config is to carry."""


def rotate(versions: KeyVersions, new: int, switch_time: float, expire_time: float, now: float) -> None:
    """Bring in a new version. No earlier one outlasts `expire_time`. Raises TooManyKeysError."""
    if all(each.version != versions.current for each in versions.expiring):
        versions.expiring.add(version=versions.current, expire_time=timestamp(expire_time))
    for each in versions.expiring:
        if each.version == versions.current or each.expire_time.ToMicroseconds() / 1e6 > expire_time:
            each.expire_time.CopyFrom(timestamp(expire_time))
    versions.next = new
    versions.switch_time.CopyFrom(timestamp(switch_time))
    advance(versions, now)
    if len(versions.expiring) > MAX_EXPIRING:
        raise TooManyKeysError(f"{MAX_EXPIRING} earlier keys are still accepted: wait, or give an overlap of 0")


def advance(versions: KeyVersions, now: float) -> None:
    """Take the steps that are due."""
    if versions.next and versions.switch_time.ToMicroseconds() / 1e6 <= now:
        versions.current, versions.next = versions.next, 0
        versions.ClearField("switch_time")
    for index in reversed(range(len(versions.expiring))):
        if versions.expiring[index].expire_time.ToMicroseconds() / 1e6 <= now:
            del versions.expiring[index]


def next_step_time(*keys: KeyVersions) -> float | None:
    times = [each.expire_time for versions in keys for each in versions.expiring]
    times += (versions.switch_time for versions in keys if versions.next)
    return min((time.ToMicroseconds() / 1e6 for time in times), default=None)

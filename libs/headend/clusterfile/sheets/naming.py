"""Names for entries that give none.

An archive is filed under its stream's name, so an entry that was imported before must find its stream again.
Nothing here depends on the order of the entries, and no name is made from a part of a URL that may be secret.
"""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from itertools import count
from typing import NamedTuple, TypeAlias

from anyascii import anyascii

from headend.clusterfile.sheets.fallbacks import guide_id
from headend.model.names import RESERVED_STREAM_NAMES
from headend.model.stream import PUBLISH_SOURCE, Stream
from headend.model.urls import redacted_source, without_credentials

MAX_SLUG_LENGTH = 60


class Identity(NamedTuple):
    """What tells one camera from another. The namespace is None where a sheet does not give it."""

    title: str
    address: str
    namespace: str | None


class Traits(NamedTuple):
    """What an entry and its stream still share when the address has changed and the title does not decide."""

    channel_id: str
    labels: frozenset[str]
    later_addresses: tuple[str, ...]


def identity(stream: Stream, *, with_namespace: bool = True) -> Identity:
    address = _address(stream.sources[0]) if stream.sources else ""
    return Identity(unicodedata.normalize("NFC", stream.title), address, stream.namespace if with_namespace else None)


def traits(channel_id: str, labels: Iterable[str], sources: Sequence[str]) -> Traits:
    return Traits(guide_id(channel_id), frozenset(labels), tuple(map(_address, sources[1:])))


def _address(source: str) -> str:
    # What stands before the '@' of a multicast address is its sender.
    is_multicast = source.startswith(("udp://", "rtp://")) and "://@" not in source
    return source if is_multicast else without_credentials(source)


_MatchKey: TypeAlias = Callable[[Identity, Traits], Hashable]

# From the strictest key to the loosest. Two sites may each have a "Lobby" or a 10.0.0.5, hence the namespaces.
_MATCH_KEYS: tuple[_MatchKey, ...] = (
    lambda each, _: each,
    lambda each, more: more.channel_id and (each.title, more.channel_id, each.namespace),
    lambda each, _: each.title and (each.title, redacted_source(each.address), each.namespace),
    lambda each, _: each.title and (each.title, each.namespace),
    lambda each, _: each.address not in ("", PUBLISH_SOURCE) and (each.address, each.namespace),
    lambda each, more: more.later_addresses and (each.title, more.later_addresses, each.namespace),
    lambda each, more: each.title and more.labels and (each.title, more.labels, each.namespace),
)
# These are too loose for all streams, and serve among those that were created with the streams already matched.
_SAME_IMPORT_KEYS: tuple[_MatchKey, ...] = (
    lambda each, more: more.channel_id and (more.channel_id, each.namespace),
    lambda each, _: (each.title, redacted_source(each.address), each.namespace),
    lambda each, _: (each.title, each.namespace),
)


def names_for(
    wanted: Mapping[Identity, Traits],
    streams: Mapping[str, Stream],
    given: Set[str],
    prefix: str,
    create_times: Mapping[str, int],
) -> dict[Identity, str]:
    """Names each entry after the existing stream that it matches, or else generates a name.

    `given` are the names that other entries spell out, and these are never used. Streams with the same create time
    were made by one import or apply.
    """
    free = [stream for name, stream in streams.items() if name.startswith(prefix) and name not in given]
    names: dict[Identity, str] = {}
    for with_namespace in (True, False):
        if entries := {each: more for each, more in wanted.items() if (each.namespace is not None) is with_namespace}:
            claimed = set(names.values())
            known = {
                each.name: (
                    identity(each, with_namespace=with_namespace),
                    traits(each.channel.id, each.labels, each.sources),
                )
                for each in free
                if each.name not in claimed
            }
            names |= _match_existing(entries, known, _MATCH_KEYS, prefix)
            imports = {create_times[name] for name in (*names.values(), *given) if name in create_times}
            siblings = {name: each for name, each in known.items() if create_times.get(name) in imports}
            left = {each: more for each, more in entries.items() if each not in names}
            # With no title, a changed address looks like a new camera, unless the file is as long as it was.
            if sum(not each.title for each in left) != sum(not each.title for each, _ in siblings.values()):
                left = {each: more for each, more in left.items() if each.title}
            names |= _match_existing(left, siblings, _SAME_IMPORT_KEYS, prefix)
    new = sorted(wanted.keys() - names.keys(), key=lambda each: (each.title, each.address, each.namespace or ""))
    return names | _generate_names(new, {*streams, *given, *RESERVED_STREAM_NAMES}, prefix)


def _match_existing(
    entries: Mapping[Identity, Traits],
    known: dict[str, tuple[Identity, Traits]],
    match_keys: Sequence[_MatchKey],
    prefix: str,
) -> dict[Identity, str]:
    """Matches entries with streams by the strictest key that is unambiguous, and takes those streams out of `known`."""
    names: dict[Identity, str] = {}
    for match_key in match_keys:
        if not known or not (
            left := {each: match_key(each, more) for each, more in entries.items() if each not in names}
        ):
            break
        streams = defaultdict(list)
        for name, its in known.items():
            streams[match_key(*its)].append(name)
        occurrences = Counter(left.values())
        for each, key in left.items():
            if not key or occurrences[key] > 1 or not (found := streams.get(key)):
                continue
            # Where an operator has copied a stream, a second import must still not add a third.
            if len(found) == 1 or match_key is _MATCH_KEYS[0]:
                name = found[0] if len(found) == 1 else min(found, key=lambda n: (n != prefix + _slug(each), n))
                names[each] = name
                del known[name]
    return names


def _generate_names(entries: list[Identity], taken: set[str], prefix: str) -> dict[Identity, str]:
    """Generates names from titles or addresses, and adds a hash where two would be the same."""
    plain = {each: prefix + _slug(each) for each in entries}
    uses = Counter(plain.values())
    names = {each: name for each, name in plain.items() if uses[name] == 1 and name not in taken}
    taken.update(names.values())
    numbers: dict[str, count[int]] = defaultdict(lambda: count(2))
    for each in entries:
        if each not in names:
            mark = hashlib.sha256(f"{each.title}\n{redacted_source(each.address)}".encode()).hexdigest()[:6]
            name = marked = f"{plain[each]}-{mark}"
            while name in taken:
                name = f"{marked}-{next(numbers[marked])}"
            taken.add(name)
            names[each] = name
    return names


def slug(text: str) -> str:
    """Writes text in lower-case Latin letters, digits and hyphens. The result may be empty."""
    words = re.findall(r"[a-z0-9]+", anyascii(text).lower().replace("'", ""))
    return "-".join(words)[:MAX_SLUG_LENGTH].rstrip("-")


def _slug(each: Identity) -> str:
    return slug(each.title or redacted_source(each.address).partition("://")[2]) or "stream"

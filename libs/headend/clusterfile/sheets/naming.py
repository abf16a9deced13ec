"""Names for entries that give none.

An archive is filed under its stream's name, so an entry that was imported before must find its stream again.
Nothing here depends on the order of the entries, and no name is made from a part of a URL that may be secret.
"""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from itertools import count
from typing import NamedTuple

from anyascii import anyascii

from headend.model.names import RESERVED_STREAM_NAMES
from headend.model.stream import PUBLISH_SOURCE, Stream
from headend.model.urls import redacted_source, without_credentials

MAX_SLUG_LENGTH = 60


class Identity(NamedTuple):
    """What tells one camera from another. The namespace is None where a sheet does not give it."""

    title: str
    address: str
    namespace: str | None


def identity(stream: Stream, *, with_namespace: bool = True) -> Identity:
    address = without_credentials(stream.sources[0]) if stream.sources else ""
    return Identity(unicodedata.normalize("NFC", stream.title), address, stream.namespace if with_namespace else None)


# From the strictest key to the loosest. Two sites may each have a "Lobby" or a 10.0.0.5, hence the namespaces.
_MATCH_KEYS: tuple[Callable[[Identity], Hashable], ...] = (
    lambda each: each,
    lambda each: each.title and (each.title, redacted_source(each.address), each.namespace),
    lambda each: each.title and (each.title, each.namespace),
    lambda each: each.address not in ("", PUBLISH_SOURCE) and (each.address, each.namespace),
)


def names_for(
    wanted: Set[Identity], streams: Mapping[str, Stream], given: Set[str], prefix: str
) -> dict[Identity, str]:
    """Names each entry after the existing stream that it matches, or else generates a name.

    `given` are the names that other entries spell out, and these are never used.
    """
    free = [stream for name, stream in streams.items() if name.startswith(prefix) and name not in given]
    names: dict[Identity, str] = {}
    for with_namespace in (True, False):
        if entries := [each for each in wanted if (each.namespace is not None) is with_namespace]:
            claimed = set(names.values())
            known = {
                each.name: identity(each, with_namespace=with_namespace) for each in free if each.name not in claimed
            }
            names |= _match_existing(entries, known, prefix)
    new = sorted(wanted - names.keys(), key=lambda each: (each.title, each.address, each.namespace or ""))
    return names | _generate_names(new, {*streams, *given, *RESERVED_STREAM_NAMES}, prefix)


def _match_existing(entries: Iterable[Identity], known: dict[str, Identity], prefix: str) -> dict[Identity, str]:
    """Matches entries with existing streams, by the strictest key that is unambiguous."""
    names: dict[Identity, str] = {}
    for match_key in _MATCH_KEYS:
        if not (left := [each for each in entries if each not in names]):
            break
        streams = defaultdict(list)
        for name, each in known.items():
            streams[match_key(each)].append(name)
        occurrences = Counter(map(match_key, left))
        for each in left:
            if not (key := match_key(each)) or occurrences[key] > 1 or not (found := streams.get(key)):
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


def _slug(each: Identity) -> str:
    text = each.title or redacted_source(each.address).partition("://")[2]
    words = re.findall(r"[a-z0-9]+", anyascii(text).lower().replace("'", ""))
    return "-".join(words)[:MAX_SLUG_LENGTH].rstrip("-") or "stream"

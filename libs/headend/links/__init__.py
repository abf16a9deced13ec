"""Links: tokens that open one stream's live video, its archive or one range of it, until they expire.

The control plane and portals sign with a private key. A streamer holds only the public one, so it checks a link by
itself and can make none. Nothing here does I/O or reads a clock.
"""

from headend.links.checking import Refusal, link_refusal, live_refusal
from headend.links.keys import SigningKey, key_id, signing_key
from headend.links.ranges import Range, parse_range, parse_time
from headend.links.tokens import Link, LinkError, Scope, sign, verify

__all__ = [
    "Link",
    "LinkError",
    "Range",
    "Refusal",
    "Scope",
    "SigningKey",
    "key_id",
    "link_refusal",
    "live_refusal",
    "parse_range",
    "parse_time",
    "sign",
    "signing_key",
    "verify",
]

"""Names, words and free text. Each function returns the value to store, or raises ValueError."""

import re
import unicodedata
from functools import lru_cache

from headend.model import bounds
from headend.model.errors import quoted

HIDDEN = "***"  # shown in place of a secret

# MediaMTX reads these as wildcards.
RESERVED_STREAM_NAMES = frozenset({"all", "all_others"})

_SEGMENT = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
_STREAMER_NAME = re.compile(_SEGMENT)
_STREAM_NAME = re.compile(rf"{_SEGMENT}(?:/{_SEGMENT})*")
_SEGMENT_RULE = "ASCII letters, digits, '_', '.' and '-', starting with a letter or a digit"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_CONTROL_BUT_WHITE_SPACE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_FINGERPRINT_LABEL = re.compile(r"^sha-?(?:256|1)(?: fingerprint)?\s*[=:/]?")
# Invisible, yet part of correct spelling in Persian, Sinhala, Mongolian and other scripts.
_JOINERS = "\u200c\u200d\u180e"


def valid_stream_name(name: str) -> str:
    if not 0 < len(name) <= bounds.MAX_NAME_LENGTH:
        _require_name(name)
    if not _STREAM_NAME.fullmatch(name):
        raise ValueError(f"{quoted(name)} is not a stream name: use segments of {_SEGMENT_RULE}, joined by '/'")
    if name in RESERVED_STREAM_NAMES:
        raise ValueError(f"{name!r} is reserved: choose another name")
    return name


def valid_streamer_name(name: str) -> str:
    _require_name(name)
    if not _STREAMER_NAME.fullmatch(name):
        raise ValueError(f"{quoted(name)} is not a streamer name: use {_SEGMENT_RULE}")
    return name


def valid_namespace(namespace: str) -> str:
    return _word(namespace) if namespace else ""


def valid_zone(zone: str) -> str:
    if not zone:
        raise ValueError("must not be empty")
    return _word(zone)


@lru_cache(maxsize=4096)
def valid_label(label: str) -> str:
    if not label:
        raise ValueError("must not be empty")
    if label in ("required_", "preferred_"):
        raise ValueError(f"{label!r} needs a word after it, as in {label}gpu")
    return _word(label)


def valid_title(title: str) -> str:
    require_length(title, bounds.MAX_TITLE_LENGTH)
    if found := _CONTROL_BUT_WHITE_SPACE.search(title):
        raise ValueError(f"must not hold the character U+{ord(found[0]):04X}")
    return title


def valid_key(key: str) -> str:
    """Checks a play token or a publish key."""
    require_length(key, bounds.MAX_KEY_LENGTH)
    require_one_line(key)
    if key == HIDDEN:
        raise ValueError(f"is {HIDDEN}, which a read-only answer shows in place of a key: give the real one")
    return key


def valid_header(value: str) -> str:
    """Checks the value of an HTTP header. A line break in it would start another header."""
    require_length(value, bounds.MAX_HEADER_LENGTH)
    value = value.strip()
    require_one_line(value)
    if value.endswith(f"?{HIDDEN}") or f"://{HIDDEN}@" in value:
        raise ValueError(f"has {HIDDEN} where a read-only answer hid a part of it: give the real value")
    return value


def valid_fingerprint(text: str) -> str:
    """Checks a certificate's SHA-256 fingerprint as OpenSSL or a browser shows it, and returns the bare digits."""
    require_length(text, bounds.MAX_KEY_LENGTH)
    digits = re.sub(r"[\s:-]", "", _FINGERPRINT_LABEL.sub("", text.strip().lower(), count=1))
    if re.fullmatch(r"[0-9a-f]{40}", digits):
        raise ValueError("is a SHA-1 fingerprint: give the SHA-256 one, from `openssl x509 -fingerprint -sha256`")
    if not re.fullmatch(r"(?:[0-9a-f]{64})?", digits):
        raise ValueError("must be a certificate's SHA-256 fingerprint: 64 hex digits, with or without colons")
    return digits


def valid_line(text: str, most: int = bounds.MAX_WORD_LENGTH) -> str:
    """Checks free text that a playlist shows within one line."""
    require_length(text, most)
    text = text.strip()
    require_one_line(text)
    return text


def require_length(text: str, most: int) -> None:
    if len(text) > most:
        raise ValueError(f"has {len(text):,} characters; the limit is {most:,}")


def require_one_line(secret: str) -> None:
    if not secret.isprintable() and _CONTROL.search(secret):
        raise ValueError("must not hold a line break, a tab, a control character or half a surrogate pair")


def _require_name(name: str) -> None:
    if not name:
        raise ValueError("is required")
    require_length(name, bounds.MAX_NAME_LENGTH)


@lru_cache(maxsize=4096)
def _word(text: str) -> str:
    """Checks a label, a namespace or a zone, and returns it in Unicode NFC."""
    # Normalising a long run of combining marks is quadratic, so the length is checked first.
    require_length(text, bounds.MAX_WORD_LENGTH)
    word = unicodedata.normalize("NFC", text)
    require_length(word, bounds.MAX_WORD_LENGTH)
    for character in word:
        if character.isspace() or character == ",":
            raise ValueError(f"{quoted(word)} must be one word, with no space or comma: join its parts with '-' or '_'")
        if unicodedata.category(character) in ("Cc", "Cf", "Cs") and character not in _JOINERS:
            raise ValueError(f"must not hold the invisible character U+{ord(character):04X}")
    return word

"""The language and the role of a sound or subtitle track: read from a file or a request, and written to an MP4."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator

from headend.operations.protocol import Json

Role = Literal["main", "description", "commentary", "captions", "forced"]

UNKNOWN = "und"

_TAG = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,2}")
_DESCRIPTION_CODES = ("qad", "nar")  # broadcasters put these in place of an audio description's language
_DISPOSITIONS: dict[Role, tuple[str, ...]] = {
    "description": ("visual_impaired", "descriptions"),
    "commentary": ("comment",),
    "forced": ("forced",),
    "captions": ("hearing_impaired", "captions"),
}


@dataclass(frozen=True, slots=True)
class Label:
    """What a viewer chooses a track by."""

    language: str = UNKNOWN  # in BCP 47, as HLS and DASH want it
    role: Role = "main"

    def __str__(self) -> str:
        return self.language if self.role == "main" else f"{self.language} {self.role}"

    def options(self, stream: str, *, default: bool = False) -> list[str]:
        """Returns the ffmpeg options that put the label on an MP4's track, such as `a:0`.

        MP4 has room for three letters, so a tag with a region or a script is also the name of the track's handler.
        """
        flags = [*["default"] * default, *_DISPOSITIONS.get(self.role, ())]
        options = [f"-disposition:{stream}", "+".join(flags) or "0"]
        options += [f"-metadata:s:{stream}", f"language={_three_letters(self.language)}"]
        return options + ([f"-metadata:s:{stream}", f"handler_name={self.language}"] if "-" in self.language else [])


def language_of(text: str) -> str | None:
    """Returns the usual form of a language's tag, such as `fr` for `fre`, or None if the text is no such tag."""
    import langcodes  # not at the top, since its tables take 4 MiB and only encoding needs them

    return langcodes.standardize_tag(text) if _TAG.fullmatch(text) and langcodes.tag_is_valid(text) else None


def label_of(stream: Json) -> Label:
    """Reads the label of a stream in ffprobe's report."""
    tags = {name.lower(): value for name, value in stream.get("tags", {}).items()}
    language = language_of(tags.get("language", "").partition(",")[0]) or UNKNOWN
    if (longer := language_of(tags.get("handler_name", ""))) and longer.startswith(f"{language}-"):
        language = longer
    roles: tuple[Role, ...] = ("forced", "captions")
    if stream["codec_type"] == "audio":
        roles = ("description", "commentary")
        if language in _DESCRIPTION_CODES:
            return Label(language, "description")
    flagged = (role for role in roles if any(map(stream["disposition"].get, _DISPOSITIONS[role])))
    return Label(language, next(flagged, "main"))


def _three_letters(language: str) -> str:
    import langcodes

    try:
        return langcodes.Language.get(language).to_alpha3()
    except LookupError:
        return UNKNOWN


def _checked(text: str) -> str:
    if (language := language_of(text)) is None:
        raise ValueError("this is no language: use a tag such as es, spa or pt-BR")
    return language


Language = Annotated[str, AfterValidator(_checked)]

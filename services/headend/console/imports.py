"""Turns an uploaded CSV sheet or M3U playlist into a proposal, by the rules of `headend import`.

The body has `file`, which is only a name for messages, and `content` in base64. The command's flags are `prefix`,
`name_pattern`, `encoding`, `fallbacks`, `skip_invalid`, and the lists `set` and `columns`. Nothing in it can name a
file or a variable of this machine: sheets are read with no reader of secrets.
"""

import asyncio
import base64
import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import grpc

from headend.clusterfile.differences import differences
from headend.clusterfile.editing import parse_settings
from headend.clusterfile.sheets import Sheet, fallback_advice, merge, parse_sheet, with_fallbacks
from headend.console.page_request import Json, PageRequest
from headend.console.proposals import Proposal, digest, in_parts
from headend.model.errors import InvalidError
from headend.model.names import valid_stream_name
from headend.model.wording import counted, first_few
from headend.rpc.refusal import RefusalError, invalid
from headend.v1.inventory_pb2 import ApplyRequest, ListStreamsRequest
from headend.v1.placement_pb2 import PreviewChangeRequest
from headend.v1.stream_pb2 import Stream
from headend.wire.streams import stream_from_proto, stream_to_apply

MAX_IMPORT_BYTES = 750_000  # in base64 it still fits in the web port's largest body

_DEFAULTS: Json = {
    **dict.fromkeys(("file", "content", "prefix", "name_pattern", "encoding"), ""),
    **dict.fromkeys(("fallbacks", "skip_invalid"), False),
    "set": [],
    "columns": [],
}


async def propose(page_request: PageRequest, body: Json) -> Proposal:
    options = _options(body)
    try:
        sheet = await asyncio.to_thread(_sheet, options)
        stored, revision = await _all_streams(page_request)
        return await asyncio.to_thread(_merged, sheet, options, stored, revision)
    except InvalidError as error:
        raise RefusalError(grpc.StatusCode.INVALID_ARGUMENT, str(error)) from None


def _options(body: Json) -> Json:
    options: Json = {key: body.get(key, default) for key, default in _DEFAULTS.items()}
    for key, value in options.items():
        items: Any = value if isinstance(value, list) else ()
        if type(value) is not type(_DEFAULTS[key]) or not all(isinstance(item, str) for item in items):
            raise invalid(key, "is not of this option's type")
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeError:
            raise invalid(key, "is not valid text") from None
    try:
        valid_stream_name(f"{options['prefix']}x")
    except ValueError:
        raise invalid("prefix", "must be able to begin a stream's name, as depot/ does") from None
    if not all("=" in column for column in options["columns"]):
        raise invalid("columns", "each must be HEADING=FIELD, such as Adresse=source")
    if not options["encoding"].isprintable():
        raise invalid("encoding", "is not the name of a text encoding")
    return options


def _sheet(options: Json) -> Sheet:
    try:
        data = base64.b64decode(options["content"], validate=True)
    except ValueError:
        raise invalid("content", "must be base64") from None
    if len(data) > MAX_IMPORT_BYTES:
        raise invalid("file", f"is larger than {MAX_IMPORT_BYTES:,} bytes: split it, or use `headend import`")
    columns = {heading: field.strip() for heading, _, field in (each.rpartition("=") for each in options["columns"])}
    name, pattern = options["file"] or "the file", options["name_pattern"] or None
    sheet = parse_sheet(data, name, options["encoding"], columns, pattern)
    return with_fallbacks(sheet) if options["fallbacks"] else sheet


async def _all_streams(page_request: PageRequest) -> tuple[dict[str, Stream], int]:
    """Returns the streams by name, and the revision of the first page."""
    page = await page_request.call(ListStreamsRequest(page_size=1_000))
    streams, revision = list(page.streams), page.revision
    while page.next_page_token:
        page = await page_request.call(ListStreamsRequest(page_size=1_000, page_token=page.next_page_token))
        streams += page.streams
    return {stream.name: stream for stream in streams}, revision


def _merged(sheet: Sheet, options: Json, stored: Mapping[str, Stream], revision: int) -> Proposal:
    streams = {name: stream_from_proto(message) for name, message in stored.items()}
    create_times = {name: message.create_time.ToNanoseconds() for name, message in stored.items()}
    imported = merge(sheet, streams, parse_settings(options["set"]), options["prefix"], create_times)
    notes = [*sheet.notes, *(() if options["fallbacks"] else fallback_advice(sheet))]
    if imported.problems:
        error = sheet.error(imported.problems)
        if not imported.outcomes:
            raise error
        if not options["skip_invalid"]:
            advice = f"Nothing was imported. --skip-invalid imports the other {len(imported.outcomes):,}."
            raise RefusalError(grpc.StatusCode.INVALID_ARGUMENT, f"{error}\n{advice}")
        skipped = counted(len({problem.place for problem in imported.problems}), sheet.unit)
        notes += [*str(error).splitlines(), f"Skipped {skipped}."]
    notes += imported.notes
    if imported.repeats:
        places = first_few(list(map(str, imported.repeats)))
        notes.append(f"left out as a repeat of an earlier entry: {sheet.unit} {places}")

    changed = [outcome for outcome in imported.outcomes if outcome.before != outcome.after]
    # Those that exist come first: another site's camera with the same title or address looks like an update.
    rows = [
        row | {"place": f"{sheet.unit} {place}", "title": after.title}
        for place, before, after in sorted(changed, key=lambda outcome: outcome.before is None)
        for row in differences(before, after)
    ]
    counts = Counter(
        "created" if before is None else "unchanged" if before == after else "updated"
        for _, before, after in imported.outcomes
    )
    parts = list(in_parts([stream_to_apply(outcome.after) for outcome in changed]))
    return Proposal(
        digest([(after.name, before and stored[after.name].etag) for _, before, after in changed]),
        [PreviewChangeRequest(streams=part) for part in parts],
        # Whole streams are stored, so an edit made since they were read would be undone.
        [ApplyRequest(streams=part, preview_revision=revision) for part in parts],
        {outcome.after.name for outcome in changed},
        rows,
        {"notes": notes, "counts": {outcome: counts[outcome] for outcome in ("created", "updated", "unchanged")}},
    )

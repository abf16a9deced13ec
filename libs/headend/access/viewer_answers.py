"""What a viewer gets of an answer. A field that is not listed here is left out, so a new one is hidden by default."""

from google.protobuf.message import Message

from headend.access.callers import Caller

# By message. Those of other packages, such as times, are kept whole.
VIEWER_FIELDS = {
    "GetCallerResponse": {"token", "tokens_required"},
    "Token": {"id", "role", "note", "streams", "expire_time"},
    "GetClusterResponse": {"revision"},
    "GetStreamResponse": {"stream"},
    "ListStreamsResponse": {"streams", "next_page_token", "total_size", "revision"},
    "Stream": {"name", "title", "disabled", "private", "channel", "dvr"},
    "Channel": {"id", "number", "logo_url", "group"},
    "Dvr": {"retention"},
    "ListStreamHealthResponse": {"streams", "next_page_token", "revision"},
    "StreamHealth": {"stream", "state", "media"},
    "CreateLinkResponse": {"token", "play_url", "embed_url", "expire_time"},
}
_KEPT_WHOLE = frozenset({"Media"})
# The field that says which stream an entry of a list is about. Handlers leave the others' out, so that pages are full.
_STREAM_NAMES = {"Stream": "name", "StreamHealth": "stream"}


def trim_for_viewer(message: Message, viewer: Caller) -> None:
    """Clear every field that is not for viewers, and drop each entry of a list that is about another's stream."""
    kind = message.DESCRIPTOR
    if kind.file.package != "headend.v1" or kind.name in _KEPT_WHOLE:
        return
    for field, value in message.ListFields():
        if field.name not in VIEWER_FIELDS.get(kind.name, ()):
            message.ClearField(field.name)
        elif field.message_type is not None and not field.is_repeated:
            trim_for_viewer(value, viewer)
        elif field.message_type is not None:
            name = _STREAM_NAMES.get(field.message_type.name)
            for index in reversed(range(len(value))):
                if name and not viewer.may_see(getattr(value[index], name)):
                    del value[index]
                else:
                    trim_for_viewer(value[index], viewer)

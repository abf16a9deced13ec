"""The names that workflow engines and handlers' authors rely on stay as they were released."""

import importlib

import pytest

from headend.operations.engine.results import failed
from headend.operations.errors import Code, OperationError

RELEASED_HANDLER_NAMES = {
    "request.archive.export": "headend.operations.handlers.archive.export",
    "request.blob.analysis.create": "headend.operations.handlers.analysis.create",
    "request.blob.container.access.change": "headend.operations.handlers.container.change_access",
    "request.blob.container.create": "headend.operations.handlers.container.create",
    "request.blob.container.delete": "headend.operations.handlers.container.delete",
    "request.blob.copy": "headend.operations.handlers.blob.copy",
    "request.blob.delete": "headend.operations.handlers.blob.delete",
    "request.blob.metadata.create": "headend.operations.handlers.blob.add_metadata",
    "request.blob.sas-url.create": "headend.operations.handlers.blob.sign",
    "request.blob.tier.change": "headend.operations.handlers.blob.change_tier",
    "request.encode.create": "headend.operations.handlers.encode.create",
    "request.encode.mediaservicesv3.create": "headend.operations.handlers.encode.create",
    "request.mediaservices.locator.create": "headend.operations.handlers.locator.create",
    "request.mediaservices.locator.delete": "headend.operations.handlers.locator.delete",
    "request.operation.cancel": "headend.operations.handlers.operation.cancel",
    "request.rollkey.storage": "headend.operations.handlers.rollkey.roll_key",
    "request.stream.create": "headend.operations.handlers.stream.create",
    "request.stream.delete": "headend.operations.handlers.stream.delete",
    "request.stream.update": "headend.operations.handlers.stream.update",
    "request.streamer.drain": "headend.operations.handlers.streamer.drain",
    "request.of.no.known.type": "",
}


def test_a_failure_names_its_handler_as_released():
    def name_in_failure(event_type):
        (response,) = failed(event_type, "", OperationError(Code.INTERNAL, "it broke"), "").responses
        return response.data["eventHandlerClassName"]

    assert {event_type: name_in_failure(event_type) for event_type in RELEASED_HANDLER_NAMES} == RELEASED_HANDLER_NAMES


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("data", "Data"),
        ("errors", "Code"),
        ("errors", "NotYetError"),
        ("errors", "OperationError"),
        ("handler", "Lane"),
        ("handler", "handles"),
        ("job", "Job"),
    ],
)
def test_what_a_handler_is_written_with_imports_from_where_it_was_released(module, name):
    assert getattr(importlib.import_module(f"headend.operations.{module}"), name).__name__ == name

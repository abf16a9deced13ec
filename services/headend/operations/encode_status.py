"""The fields that every response about an encode has, whether a worker, admission or a cancel sent it."""

from headend.operations.protocol import RESPONSE, Json

_STATUSES = {
    "dispatched": "Queued",
    "scheduled": "Scheduled",
    "processing": "Processing",
    "success": "Finished",
    "canceled": "Canceled",
}


def encode_status(event_type: str, request_id: str) -> Json:
    """Returns the fields to add to a response, which are none unless it is about an encode."""
    if not event_type.startswith(f"{RESPONSE}encode.") or not (status := _STATUSES.get(event_type.rpartition(".")[2])):
        return {}
    return {"workflowJobName": request_id, "encoderContext": {"encoder": "ffmpeg"}, "currentStatus": status}

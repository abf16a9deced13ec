"""Rotates a stream's keys from its page."""

from headend.console.page_request import Json, PageRequest
from headend.v1.keys_pb2 import RotateStreamKeysRequest


async def rotate_keys(page_request: PageRequest) -> Json:
    """Returns when the earlier keys end. The overlap is the default one."""
    return await page_request.call_as_json(RotateStreamKeysRequest(names=[page_request.query("name")]))

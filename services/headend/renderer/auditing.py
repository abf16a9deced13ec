"""What the renderer tells the audit log: the links that it makes, and the keys to archives that it gives out."""

from contextlib import suppress
from datetime import UTC

from headend.access.callers import CURRENT_CALLER
from headend.access.keyring import Keyring
from headend.access.rules import rule_for
from headend.audit.calls import call_record
from headend.audit.records import actor_of, link_id, new_record
from headend.audit.sender import AuditSender
from headend.rpc.refusal import RefusalError
from headend.v1.audit_pb2 import Actor
from headend.v1.clients_pb2 import CLIENT_PURPOSE_ARCHIVE, CLIENT_PURPOSE_PLAYER, LocateClientRequest
from headend.v1.renderer_pb2 import CreateLinkResponse, LocateArchiveRequest


async def record_link(audit: AuditSender, made: CreateLinkResponse) -> None:
    record = call_record(made)
    record.target = link_id(made.token)
    await audit.record(record)


async def record_swap(audit: AuditSender, request: LocateClientRequest, token: str, keyring: Keyring) -> None:
    """Records the link that the web port made of an API token, unless it opens only live video."""
    if token in ("", request.credential.text) or request.purpose not in (CLIENT_PURPOSE_ARCHIVE, CLIENT_PURPOSE_PLAYER):
        return
    actor = Actor()
    with suppress(RefusalError):  # the token may have expired since it was swapped
        actor = actor_of(keyring.identify(f"Bearer {request.credential.text}"))
    details: dict[str, object] = {"archive": True}
    if (
        request.purpose == CLIENT_PURPOSE_ARCHIVE
        and request.HasField("end_time")
        and request.start_time != request.end_time
    ):
        details = {"from": request.start_time.ToDatetime(UTC), "to": request.end_time.ToDatetime(UTC)}
    await audit.record_unless_repeated(new_record(actor, "link.create", link_id(token), [request.name], details))


async def record_archive_key(audit: AuditSender, method: str, request: LocateArchiveRequest | None = None) -> None:
    """Records an export, or else that the caller is given the keys with which it could make one."""
    if not rule_for(f"/headend.v1.RendererService/{method}").shows_secrets(CURRENT_CALLER.get()):
        return
    record = call_record()
    if request and request.HasField("export_start_time"):
        record.action = "footage.export"
        # An operation asks again each time that it waits for its range to be recorded.
        await (audit.record_unless_repeated if record.actor.via else audit.record)(record)
    else:
        await audit.record_unless_repeated(record)

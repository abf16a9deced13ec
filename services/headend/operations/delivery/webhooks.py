"""Registering webhooks. A URL must first prove by the handshake that it wants our events."""

import base64
import re
import secrets
import time
from dataclasses import replace
from functools import partial
from typing import Any

import aiohttp
import grpc
from sqlalchemy import Connection
from yarl import URL

from headend.audit.calls import call_record
from headend.model import bounds
from headend.model.names import valid_streamer_name
from headend.model.urls import redacted_source
from headend.operations.delivery.proxies import proxy_for
from headend.operations.delivery.subscriptions import checked_authorization, checked_filter
from headend.operations.envelopes import Form, validation_event
from headend.operations.protocol import UnreadableError, loads
from headend.operations.storage.alerts import alert_backlogs
from headend.operations.storage.audit_queue import queue_records
from headend.operations.storage.records import Webhook
from headend.operations.storage.webhooks import backlogs, delete_webhook, find_webhook, insert_webhook, replace_webhook
from headend.rpc.refusal import RefusalError, exhausted, invalid, not_found
from headend.sql.database import Database
from headend.v1 import operations_pb2 as api
from headend.wire.enums import paired

MAX_WEBHOOKS = 32
TIMEOUT_SECONDS = 10.0
ORIGIN = "headend"

_SECRET_PREFIX = "whsec_"
_GONE = "status 410: it gets no calls until it is replaced"
_ANSWER_BYTES = 64 * 1024
_FORM_TO_PROTO, _FORM_FROM_PROTO = paired(Form, api.WebhookSchema.Value, "WEBHOOK_SCHEMA")


def new_session() -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
    return aiohttp.ClientSession(
        timeout=timeout, cookie_jar=aiohttp.DummyCookieJar(), connector=aiohttp.TCPConnector(limit=0)
    )


def describe_failure(error: Exception) -> str:
    """Says why a call got no answer. It leaves out the URL, which may hold a key."""
    if isinstance(error, TimeoutError):
        return f"no answer in {TIMEOUT_SECONDS:g} s"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered status {error.status}"
    return str(error) if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__


def key_in(secret: str) -> bytes:
    """Decodes the signing key from a `whsec_` secret."""
    return base64.b64decode(secret.removeprefix(_SECRET_PREFIX), validate=True)


def authorization_header(webhook: Webhook) -> dict[str, str]:
    return {"Authorization": webhook.authorization} if webhook.authorization else {}


async def create(database: Database, request: api.CreateWebhookRequest) -> api.CreateWebhookResponse:
    """Registers or replaces a webhook, once its URL has answered the handshake."""
    name, url = _checked_name(request.webhook.name, "webhook.name"), _checked_url(request.webhook.url)
    if (form := _FORM_FROM_PROTO.get(request.webhook.schema or api.WEBHOOK_SCHEMA_CLOUD_EVENTS)) is None:
        raise invalid("webhook.schema", "is not a known schema")
    webhook = Webhook(name, url, form, _checked_secret(request.secret) if request.secret else _new_secret())
    earlier = await database.read(partial(find_webhook, name=name)) if request.replace else None
    webhook = _with_subscription(webhook, request, earlier)
    problem, allowed_rate = await _handshake(webhook)
    webhook = replace(webhook, allowed_rate=allowed_rate)
    if problem:
        raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, f"the URL did not answer the handshake: {problem}")

    def store(sql: Connection) -> api.CreateWebhookResponse:
        if not insert_webhook(sql, webhook):
            if not request.replace:
                raise RefusalError(grpc.StatusCode.ALREADY_EXISTS, f"there is a webhook named {name!r}")
            replace_webhook(sql, webhook, keep_secret=not request.secret)
        if len(webhooks := backlogs(sql)) > MAX_WEBHOOKS:
            raise exhausted(f"too many webhooks: the limit is {MAX_WEBHOOKS}")
        stored = next(each for each in webhooks if each.name == name)
        shown = _to_proto(stored, webhooks[stored], alert_backlogs(sql).get(name, 0))
        response = api.CreateWebhookResponse(webhook=shown, secret=stored.secret)
        queue_records(sql, [call_record(response)])
        return response

    return await database.write(store)


def _with_subscription(webhook: Webhook, request: api.CreateWebhookRequest, earlier: Webhook | None) -> Webhook:
    """Adds what the request asks for. What it leaves out stays, so an older client's replace loses nothing."""
    given, base = request.webhook, earlier or webhook
    alerts = checked_filter(given.alerts, "webhook.alerts") if given.HasField("alerts") else base.alerts
    if any(alerts) and not alerts.types:
        raise invalid("webhook.alerts.types", "must name the alerts that the filter narrows, or `*` for all")
    responses = earlier.responses if earlier else not alerts.types
    if not (responses := given.responses if given.HasField("responses") else responses) and not alerts.types:
        raise invalid("webhook", "would get nothing: it must ask for responses or for alerts")
    url, earlier_url = URL(webhook.url), URL(base.url)
    same_server = (url.scheme, url.host, url.port) == (earlier_url.scheme, earlier_url.host, earlier_url.port)
    authorization = base.authorization if same_server else ""  # a secret is for one server
    if request.HasField("authorization"):
        authorization = checked_authorization(request.authorization)
    if authorization and (url.raw_user or url.raw_password):
        raise invalid("authorization", "cannot go together with a login in the URL")
    return replace(webhook, authorization=authorization, alerts=alerts, responses=responses)


def listed(sql: Connection) -> list[api.Webhook]:
    owed = alert_backlogs(sql)
    return [_to_proto(webhook, backlog, owed.get(webhook.name, 0)) for webhook, backlog in backlogs(sql).items()]


def delete(sql: Connection, name: str) -> None:
    if not delete_webhook(sql, _checked_name(name, "name")):
        raise not_found("webhook", name)
    queue_records(sql, [call_record()])


def _to_proto(webhook: Webhook, backlog: int, alert_backlog: int) -> api.Webhook:
    return api.Webhook(
        name=webhook.name,
        url=redacted_source(webhook.url),
        schema=_FORM_TO_PROTO[webhook.form],
        backlog=backlog,
        dead_letters=webhook.dead_letters,
        last_error=_GONE if webhook.gone else webhook.last_error,
        alerts=api.AlertFilter(**webhook.alerts._asdict()) if webhook.alerts.types else None,
        responses=webhook.responses,
        has_authorization=bool(webhook.authorization),
        alert_backlog=alert_backlog,
        allowed_rate=webhook.allowed_rate,
        gone=webhook.gone,
    )


def _new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


async def _handshake(webhook: Webhook) -> tuple[str, int]:
    """Asks a URL whether it wants our events.

    Returns what went wrong, or an empty string, and the calls a minute that it allows, or 0 for any number.
    """
    url, form, code, login = webhook.url, webhook.form, secrets.token_hex(16), authorization_header(webhook)
    route: Any = {"allow_redirects": False, "proxy": proxy_for(url)}
    try:
        async with new_session() as session:
            if form is Form.EVENT_GRID:
                events, headers = [validation_event(code, time.time())], {"aeg-event-type": "SubscriptionValidation"}
                call = session.post(url, json=events, headers=headers | login, **route)
            else:
                call = session.options(url, headers={"WebHook-Request-Origin": ORIGIN} | login, **route)
            async with call as answer:
                rate = answer.headers.get("WebHook-Allowed-Rate", "").strip()
                return await _refusal_in(answer, form, code), int(rate) if re.fullmatch("[0-9]{1,9}", rate) else 0
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return describe_failure(error), 0


async def _refusal_in(answer: aiohttp.ClientResponse, form: Form, code: str) -> str:
    if not 200 <= answer.status < 300:
        return f"status {answer.status}"
    if form is Form.CLOUD_EVENTS:
        allowed = answer.headers.get("WebHook-Allowed-Origin") in (ORIGIN, "*")
        return "" if allowed else f"the answer lacks `WebHook-Allowed-Origin: {ORIGIN}`"
    return "" if _code_in(await _start_of(answer)) == code else "the answer lacks the validationResponse"


async def _start_of(answer: aiohttp.ClientResponse) -> bytes:
    """Reads only the start of a body, since the other side could send any amount."""
    body = b""
    while len(body) < _ANSWER_BYTES and (more := await answer.content.read(_ANSWER_BYTES)):
        body += more
    return body


def _code_in(body: bytes) -> object:
    try:
        return {name.lower(): value for name, value in loads(body).items()}.get("validationresponse")
    except (UnreadableError, AttributeError):
        return None


def _checked_name(name: str, field: str) -> str:
    try:
        return valid_streamer_name(name)
    except ValueError as error:
        raise invalid(field, str(error)) from None


def _checked_url(text: str) -> str:
    try:
        url = URL(text := text.strip())
        if url.scheme in ("http", "https") and url.host and len(text) <= bounds.MAX_URL_LENGTH and text.isprintable():
            return text
    except ValueError:
        pass
    raise invalid("webhook.url", "must be an http:// or https:// URL")


def _checked_secret(secret: str) -> str:
    try:
        if secret.startswith(_SECRET_PREFIX) and 24 <= len(key_in(secret)) <= 64:
            return secret
    except ValueError:
        pass
    raise invalid("secret", f"must be {_SECRET_PREFIX} and then 24 to 64 bytes in base64")

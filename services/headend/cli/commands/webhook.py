"""`headend webhook`: the URLs to which alerts and the responses of operations are pushed."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.alerts import Labels, Names, Namespaces, type_patterns
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.options import option
from headend.cli.terminal.output import Row, print_json, print_rows, say, warn

if TYPE_CHECKING:
    from headend.v1.operations_pb2 import Webhook

Name = Annotated[str, typer.Argument(metavar="NAME")]


class Schema(StrEnum):
    """The formats in which a webhook can take events."""

    CLOUD_EVENTS = "cloud-events"
    EVENT_GRID = "event-grid"


@client_command
async def create(
    servers: Servers,
    name: Name,
    url: Annotated[str, typer.Argument(metavar="URL", envvar="HEADEND_WEBHOOK_URL")],
    schema: Annotated[Schema, option("schema", "The form of the events and of the handshake.")] = Schema.CLOUD_EVENTS,
    secret_file: Annotated[
        Path | None, option("secret-file", "Holds the key of the signatures. Without it one is made.", "FILE")
    ] = None,
    replace: Annotated[bool, option("replace", "If the name is taken, change that webhook.")] = False,
    alerts: Annotated[
        list[str] | None,
        typer.Option("--alerts", metavar="TYPE,...", help="Push alerts: all, none, or types such as 'stream.*'."),
    ] = None,
    namespaces: Namespaces = None,
    labels: Labels = None,
    names: Names = None,
    responses: Annotated[
        bool | None,
        typer.Option("--responses/--no-responses", help="Push responses. A new webhook does unless it takes alerts."),
    ] = None,
    authorization_file: Annotated[
        Path | None, option("authorization-file", "Holds the Authorization header, such as `Bearer TOKEN`.", "FILE")
    ] = None,
    no_authorization: Annotated[bool, typer.Option("--no-authorization", help="Remove that header.")] = False,
    as_json: AsJson = False,
) -> None:
    """Have responses or alerts pushed to a URL, which must answer the handshake. Prints the key of the signatures."""
    from headend.cli.remote.operations import OperationsClient
    from headend.v1.operations_pb2 import AlertFilter, CreateWebhookRequest, Webhook, WebhookSchema

    if (namespaces or labels or names) and not alerts:
        raise CommandError("--namespace, --label and --name narrow alerts: add `--alerts all`", BAD_INPUT)
    if authorization_file and no_authorization:
        raise CommandError("give one of --authorization-file and --no-authorization", BAD_INPUT)
    secret = _secret_in(secret_file, "--secret-file")
    authorization = "" if no_authorization else _secret_in(authorization_file, "--authorization-file") or None
    webhook = Webhook(name=name, url=url, schema=WebhookSchema.Value(f"WEBHOOK_SCHEMA_{schema.name}"))
    if alerts:
        types = [] if alerts == ["none"] else type_patterns(alerts)
        webhook.alerts.CopyFrom(AlertFilter(types=types, namespaces=namespaces, labels=labels, names=names))
    if responses is not None:
        webhook.responses = responses
    request = CreateWebhookRequest(webhook=webhook, secret=secret, replace=replace, authorization=authorization)
    async with OperationsClient(servers) as client:
        made = await client.call(lambda: client.stub.CreateWebhook(request))
    if (webhook.alerts.types or authorization or responses is False) and not made.webhook.HasField("responses"):
        raise CommandError(f"the server is too old for these flags: {name} gets every response, and nothing else")
    shown = {} if secret else {"secret": made.secret}
    if as_json:
        print_json(_row(made.webhook) | shown)
        return
    if shown:
        print(made.secret)
    gets = ["every response"] if _gets_responses(made.webhook) else []
    gets += ["the alerts that it asks for"] if made.webhook.alerts.types else []
    warn(f"{name} answered the handshake, and gets {' and '.join(gets)} from now on")


def _secret_in(file: Path | None, flag: str) -> str:
    secret = file.read_text(encoding="utf-8-sig", errors="replace").strip() if file else ""
    if file and not secret:
        raise CommandError(f"{flag} {file} is empty", BAD_INPUT)
    return secret


@client_command
async def list_webhooks(servers: Servers, as_json: AsJson = False) -> None:
    """List the webhooks, with what each is still owed."""
    from headend.cli.remote.operations import OperationsClient
    from headend.v1.operations_pb2 import ListWebhooksRequest

    async with OperationsClient(servers) as client:
        rows = list(map(_row, (await client.call(lambda: client.stub.ListWebhooks(ListWebhooksRequest()))).webhooks))
    if as_json:
        print_json({"webhooks": rows})
    else:
        print_rows("webhook", list(map(_cells, rows)))


@client_command
async def delete(servers: Servers, name: Name, as_json: AsJson = False) -> None:
    """Remove a webhook, and drop what it was still owed."""
    from headend.cli.remote.operations import OperationsClient
    from headend.v1.operations_pb2 import DeleteWebhookRequest

    async with OperationsClient(servers) as client:
        await client.call(lambda: client.stub.DeleteWebhook(DeleteWebhookRequest(name=name)))
    print_json({"name": name}) if as_json else say(f"deleted the webhook {name}")


def _row(webhook: "Webhook") -> Row:
    from headend.cli.remote.enum_names import proto_enum_name
    from headend.v1.operations_pb2 import WebhookSchema

    schema = proto_enum_name(WebhookSchema.DESCRIPTOR, "WEBHOOK_SCHEMA", webhook.schema).replace("_", "-")
    rest = {field: getattr(webhook, field) for field in ("backlog", "dead_letters", "last_error")}
    lists = {field: list(getattr(webhook.alerts, field)) for field in ("types", "namespaces", "labels", "names")}
    wants = {"responses": _gets_responses(webhook), "alerts": lists if webhook.alerts.types else None}
    more = {"alert_backlog": webhook.alert_backlog, "has_authorization": webhook.has_authorization}
    return {"name": webhook.name, "url": webhook.url, "schema": schema, **rest, **wants, **more}


def _gets_responses(webhook: "Webhook") -> bool:
    return webhook.responses or not webhook.HasField("responses")


def _cells(row: Row) -> Row:
    """Puts a row into words, with one backlog for responses and alerts."""
    cells = {key: str(row[key]) for key in ("name", "url", "schema", "backlog", "dead_letters", "last_error")}
    lists = (f"{key} {','.join(values)}" for key, values in (row["alerts"] or {}).items() if values)
    gets = ["responses" if row["responses"] else "", "alerts: " + "; ".join(lists) if row["alerts"] else ""]
    return cells | {"backlog": str(row["backlog"] + row["alert_backlog"]), "gets": ", ".join(filter(None, gets))}


WEBHOOK_COMMANDS = {"create": create, "list": list_webhooks, "delete": delete}

"""`headend webhook`: the URLs to which the responses of operations are pushed."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headend.cli.exits import BAD_INPUT, CommandError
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
    as_json: AsJson = False,
) -> None:
    """Have every later response pushed to a URL, which must answer the handshake. Prints the key of the signatures."""
    from headend.cli.remote.operations import OperationsClient
    from headend.v1.operations_pb2 import CreateWebhookRequest, Webhook, WebhookSchema

    secret = secret_file.read_text(encoding="utf-8-sig", errors="replace").strip() if secret_file else ""
    if secret_file and not secret:
        raise CommandError(f"--secret-file {secret_file} is empty", BAD_INPUT)
    webhook = Webhook(name=name, url=url, schema=WebhookSchema.Value(f"WEBHOOK_SCHEMA_{schema.name}"))
    request = CreateWebhookRequest(webhook=webhook, secret=secret, replace=replace)
    async with OperationsClient(servers) as client:
        made = await client.call(lambda: client.stub.CreateWebhook(request))
    shown = {} if secret else {"secret": made.secret}
    if as_json:
        print_json(_row(made.webhook) | shown)
        return
    if shown:
        print(made.secret)
    warn(f"{name} answered the handshake, and gets every response from now on")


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
        print_rows("webhook", [{key: str(value) for key, value in row.items()} for row in rows])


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
    return {"name": webhook.name, "url": webhook.url, "schema": schema, **rest}


WEBHOOK_COMMANDS = {"create": create, "list": list_webhooks, "delete": delete}

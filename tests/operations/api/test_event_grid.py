"""What Event Grid, and other senders of CloudEvents, need of the web port."""

import json
import ssl

import aiohttp
import pytest
import trustme

from headend.eventlog.log import Delivery, Record
from headend.events.topics import OPERATION_DEAD_LETTERS
from headend.operations.api.kafka_intake import store_deliveries
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import Outbox, mark_batch
from headend.sql.database import Database
from tests.support.operations import outcome
from tests.support.processes import Server, run_headend
from tests.support.waiting import eventually

TOKEN = "a+token/of-the-admin-0123456789abcdef"


def event(name):
    return {"id": name, "eventType": "request.test.short", "data": {"operationContext": {}}}


BATCH = [event("before"), {"id": "no type"}, 7, {"eventType": "other"}, event("after")]


async def dead_letters(site):
    database = Database(site.url)
    try:
        return await database.write(lambda sql: mark_batch(sql, OPERATION_DEAD_LETTERS))
    finally:
        database.close()


async def test_an_unreadable_event_is_a_dead_letter_and_the_rest_of_its_post_is_done(site, monkeypatch):
    monkeypatch.setattr("headend.operations.service.Outbox", lambda topics: Outbox(topics=True))
    node = await site.start()
    answer = await node.http.post("/events", json=BATCH)
    counts = await answer.json()
    reasons = counts.pop("unreadable")
    assert (answer.status, counts) == (200, {"accepted": 2, "duplicates": 0, "ignored": 1})
    assert [reason[:8] for reason in reasons] == ["event 2:", "event 3:"]
    assert [(await outcome(node, name, {})).state for name in ("before", "after")] == ["succeeded"] * 2
    letters = [(json.loads(each.value), each.headers["headend-reason"]) for each in await dead_letters(site)]
    assert letters == list(zip(BATCH[1:3], reasons, strict=True))


async def test_the_same_holds_for_a_batch_in_a_record(site):
    node, database, outbox = await site.start(), Database(site.url), Outbox(topics=True)
    delivery = Delivery(Record("key", value := json.dumps(BATCH).encode()), "requests/0/0", "")
    await store_deliveries(OperationStore(database, outbox), outbox, [delivery], "")
    database.close()
    assert [(await outcome(node, name, {})).state for name in ("before", "after")] == ["succeeded"] * 2
    assert [each.value for each in await dead_letters(site)] == [value]


def issued(folder, name):
    """Gives a client's context that trusts only a new authority, and the files of a certificate from it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    made, cert, key = authority.issue_cert("127.0.0.1"), folder / f"{name}.pem", folder / f"{name}.key"
    made.cert_chain_pems[0].write_to_path(cert)
    made.private_key_pem.write_to_path(key)
    authority.cert_pem.write_to_path(folder / f"{name}-ca.pem")
    return context, cert, key


@pytest.mark.long
async def test_the_web_port_has_its_own_certificate_and_takes_a_token_where_event_grid_puts_it(tmp_path):
    (private, cert, key), (public, web_cert, web_key) = issued(tmp_path, "private"), issued(tmp_path, "public")
    (token_file := tmp_path / "token").write_text(TOKEN)
    flags = ("--tls-cert", cert, "--tls-key", key, "--http-tls-cert", web_cert, "--http-tls-key", web_key)
    async with (
        Server(tmp_path, "up", *flags, "--admin-token-file", token_file) as server,
        aiohttp.ClientSession() as session,
    ):

        async def status(path, headers=None, method="POST", trust=public):
            url = f"https://{server.http}{path}"
            async with session.request(method, url, json=[event("a")], headers=headers, ssl=trust) as answer:
                return answer.status

        async def accepts_the_key():
            return "web on" in server.output() and await status("/events", {"aeg-sas-key": TOKEN}) == 200

        await eventually(accepts_the_key, 90)
        assert await status(f"/events?api-version=2018-01-01&access_token={TOKEN}") == 200
        assert await status(f"/events?aeg-sas-key={TOKEN}") == 200
        assert await status("/events") == 401
        assert await status("/events", {"aeg-sas-key": "wrong"}) == 401
        assert await status("/events?access_token=wr%C3%B6ng%ff") == 401
        assert await status("/events", {"aeg-sas-token": "r=a&e=b&s=c"}) == 401
        assert await status(f"/operations/a/events?access_token={TOKEN}", method="GET") == 401
        with pytest.raises(aiohttp.ClientConnectorCertificateError):
            await status("/events", trust=private)
        login = ("--server", server.address, "--tls-ca", tmp_path / "private-ca.pem", "--token-file", token_file)
        assert (await run_headend("op", "get", "a", *login)).returncode == 0

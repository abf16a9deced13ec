import asyncio
import os
import ssl
import time
from base64 import b64encode
from unittest.mock import Mock

import aiohttp
import jwt
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer as WebServer

from headend.eventlog.kafka import KafkaLog
from headend.eventlog.kafka.security import Login, Security, TokenLogin
from headend.eventlog.kafka.tokens import ClientCredentials, NoTokenError, TokenFile
from headend.eventlog.log import LogError, Record
from headend.v1.inventory_pb2 import CreateStreamRequest
from headend.v1.placement_pb2 import ListUnmetDemandsRequest
from tests.support.kafka import SecurePort, running_kafka
from tests.support.processes import Server, run_headend, running_up
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def port(kafka):
    if kafka.secure:
        yield kafka.secure
    else:
        with running_kafka(secure=True, local=True) as broker:
            yield broker.secure


def security(port, mechanism="PLAIN", *, password=SecurePort.password, ca=None, certificate=True):
    context = ssl.create_default_context(cafile=ca or port.ca)
    if certificate:
        context.load_cert_chain(port.cert, port.key)
    return Security(context, Login(mechanism, port.username, password))


def flags(port, prefix):
    return (
        *("--kafka", port.address, "--kafka-prefix", prefix, "--kafka-tls-ca", port.ca),
        *("--kafka-tls-cert", port.cert, "--kafka-tls-key", port.key),
        *("--kafka-sasl-mechanism", "scram-sha-512", "--kafka-username", port.username),
    )


@pytest.mark.parametrize("mechanism", SecurePort.mechanisms)
async def test_a_record_is_written_and_read_over_tls_with_each_kind_of_login(port, kafka_prefix, mechanism):
    log = KafkaLog(port.address, prefix=kafka_prefix, security=security(port, mechanism))
    async with log.lead("topic") as writer:
        await writer.append([Record("key", b"value")])
    assert await log.last("topic") == Record("key", b"value")
    assert not log.refusal
    await log.close()


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("password", "refuses the user name or the password"),
        ("ca", "certificate is not trusted"),
        ("certificate", "the client certificate"),
    ],
)
async def test_a_wrong_setting_is_named_once_and_without_the_password(port, tmp_path, caplog, fault, said):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    wrong = {"password": "MARKER-wrong", "ca": tmp_path / "other.pem", "certificate": False}
    settings = security(port, **{fault: wrong[fault]})
    log = KafkaLog(port.address, security=settings, timeout=0.5)

    async def refused():
        with pytest.raises(LogError):
            await log.ensure("topic")
        return log.refusal

    assert said in await eventually(refused)
    await refused()
    await log.close()
    assert caplog.text.count(said) == 1
    assert "MARKER" not in caplog.text + log.refusal + repr(settings)


def token(life=600):
    return jwt.encode({"sub": "MARKER", "iat": int(time.time()) - 900, "exp": int(time.time()) + life}, None, "none")


@pytest.fixture
async def issuer():
    """A token endpoint that knows one client. It gives its `answer`, and keeps the `forms` that it was sent."""

    async def grant(request):
        server.forms.append(dict(await request.post()))
        if request.headers["Authorization"] != f"Basic {b64encode(b'headend:MARKER+s%3Acret').decode()}":
            raise web.HTTPUnauthorized
        return web.json_response(server.answer)

    app = web.Application()
    app.router.add_post("/token", grant)
    async with WebServer(app, host="127.0.0.1") as server:
        server.forms, server.answer = [], {"access_token": token(), "expires_in": 600}
        server.address = str(server.make_url("/token"))
        yield server


@pytest.mark.long
async def test_an_expired_token_is_named_and_a_new_one_in_the_file_is_taken_up(port, kafka_prefix, tmp_path, caplog):
    (file := tmp_path / "token").write_text(expired := token(life=-600))
    log = KafkaLog(
        port.address, prefix=kafka_prefix, security=Security(security(port).tls, TokenLogin(TokenFile(file)))
    )
    asking = asyncio.create_task(log.last("topic"))
    assert "refuses the token" in await eventually(lambda: log.refusal)
    file.write_text(f"{token()}\n")
    assert await asking is None
    assert (log.reachable, log.refusal) == (True, "")
    assert expired not in caplog.text
    await log.close()


async def test_one_token_from_the_endpoint_serves_every_connection(port, kafka_prefix, issuer):
    login = TokenLogin(ClientCredentials(issuer.address, "headend", "MARKER s:cret", "kafka"))
    log = KafkaLog(port.address, prefix=kafka_prefix, security=Security(security(port).tls, login))
    async with log.lead("topic") as writer:
        await writer.append([Record("key", b"value")])
    assert await log.last("topic") == Record("key", b"value")
    await log.close()
    assert issuer.forms == [{"grant_type": "client_credentials", "scope": "kafka"}]


async def test_a_token_is_renewed_at_half_its_life_and_kept_to_its_end_if_that_fails(issuer, monkeypatch):
    tokens, began = ClientCredentials(issuer.address, "headend", "MARKER s:cret"), time.time()

    async def at(seconds, answer):
        monkeypatch.setattr("headend.eventlog.kafka.tokens.time", Mock(time=lambda: began + seconds))
        issuer.answer = {"access_token": answer, "expires_in": 100}
        return await tokens.token()

    assert [await at(0, "a"), await at(49, "b"), await at(51, "c"), await at(150, "not a token")] == [*"aacc"]
    with pytest.raises(NoTokenError, match="holds no bearer token"):
        await at(152, None)
    with pytest.raises(NoTokenError, match="answers 401"):
        await ClientCredentials(issuer.address, "headend", "wrong").token()


@pytest.mark.long
async def test_the_control_plane_logs_in_with_tokens_from_an_endpoint(port, kafka_prefix, tmp_path, issuer):
    given = (*flags(port, kafka_prefix), "--kafka-sasl-mechanism", "oauthbearer", "--kafka-token-url", issuer.address)
    (tmp_path / "secret").write_text("MARKER s:cret")
    async with running_up(tmp_path, *given, "--kafka-password-file", tmp_path / "secret") as up:
        created = await up.inventory.CreateStream(CreateStreamRequest(stream={"name": "a", "sources": ["rtsp://h"]}))
        planned = await up.placement.ListUnmetDemands(ListUnmetDemandsRequest(min_revision=created.revision))
        assert [demand.stream for demand in planned.unmet_demands] == ["a"]
        assert "MARKER" not in up.output()


async def test_the_control_plane_runs_on_a_secured_broker_with_a_password_file_from_notepad(
    port, kafka_prefix, tmp_path
):
    (tmp_path / "password").write_bytes(f"{port.password}\r\n".encode("utf-8-sig"))
    async with running_up(tmp_path, *flags(port, kafka_prefix), "--kafka-password-file", tmp_path / "password") as up:
        created = await up.inventory.CreateStream(CreateStreamRequest(stream={"name": "a", "sources": ["rtsp://h"]}))
        planned = await up.placement.ListUnmetDemands(ListUnmetDemandsRequest(min_revision=created.revision))
        assert [demand.stream for demand in planned.unmet_demands] == ["a"]
        assert "MARKER" not in up.output()


async def test_every_service_shows_a_wrong_password_as_a_health_problem(port, kafka_prefix, tmp_path):
    env = os.environ | {"HEADEND_KAFKA_PASSWORD": "MARKER-wrong"}
    said = "refuses the user name or the password"
    async with Server(tmp_path, "up", *flags(port, kafka_prefix), env=env) as up, aiohttp.ClientSession() as http:
        await eventually(lambda: said in up.output(), 60)
        services = (await (await http.get(f"http://{up.http}/healthz")).json())["services"]
        assert [said in str(service["problems"]) for service in services.values()] == [True] * 4
        assert "MARKER" not in f"{services}{up.output()}"
        assert "Traceback" not in up.output()


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (["--kafka-tls"], "--kafka-tls needs --kafka"),
        (["--kafka", "127.0.0.1:1", "--kafka-username", "me"], "takes all three"),
        (["--kafka", "127.0.0.1:1", "--kafka-sasl-mechanism", "OAUTHBEARER"], "either --kafka-token-file"),
        (["--kafka", "127.0.0.1:1", "--kafka-token-file", __file__], "need --kafka-sasl-mechanism OAUTHBEARER"),
        (["--kafka", "127.0.0.1:1", "--kafka-compression", "zip"], "must be one of zstd"),
        (["--kafka", "127.0.0.1:1", "--kafka-tls-ca", __file__], "--kafka-tls-ca must be a readable PEM"),
    ],
)
async def test_flags_that_cannot_work_exit_2(tmp_path, given, said):
    done = await run_headend("up", "--data", tmp_path, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", *given)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr

import os
import ssl

import aiohttp
import pytest
import trustme

from headend.eventlog.kafka import KafkaLog
from headend.eventlog.kafka.security import Login, Security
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
    async with Server(tmp_path, "up", *flags(port, kafka_prefix), env=env) as up, aiohttp.ClientSession() as web:
        await eventually(lambda: said in up.output(), 60)
        services = (await (await web.get(f"http://{up.http}/healthz")).json())["services"]
        assert [said in str(service["problems"]) for service in services.values()] == [True] * 4
        assert "MARKER" not in f"{services}{up.output()}"
        assert "Traceback" not in up.output()


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (["--kafka-tls"], "--kafka-tls needs --kafka"),
        (["--kafka", "127.0.0.1:1", "--kafka-username", "me"], "takes all three"),
        (["--kafka", "127.0.0.1:1", "--kafka-tls-ca", __file__], "--kafka-tls-ca must be a readable PEM"),
    ],
)
async def test_flags_that_cannot_work_exit_2(tmp_path, given, said):
    done = await run_headend("up", "--data", tmp_path, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", *given)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr

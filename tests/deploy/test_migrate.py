import asyncio
import contextlib
import json

import psycopg
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from typer.testing import CliRunner

from headend.cli.main import app
from headend.events.topics import (
    ALERT_STATE,
    ASSIGNMENTS,
    CLUSTER_CHANGES,
    OPERATION_REQUESTS,
    PULSE,
    UNCOMPACTED_TOPICS,
    UPTIME,
)
from tests.support.ports import free_port
from tests.support.processes import run_headend


async def migrate(*flags):
    done = await asyncio.to_thread(CliRunner().invoke, app, ["migrate", *flags], catch_exceptions=False)
    return done.exit_code, done.output


@contextlib.asynccontextmanager
async def admin_of(kafka):
    async with contextlib.AsyncExitStack() as stack:
        admin = AIOKafkaAdminClient(bootstrap_servers=kafka.address)
        stack.push_async_callback(admin.close)
        await admin.start()
        yield admin


def sql(url, statement):
    with psycopg.connect(url) as connection:
        return connection.execute(statement).fetchall()


async def test_two_at_once_make_every_topic_and_table_and_a_repeat_changes_nothing(kafka, kafka_prefix, postgres_url):
    flags = ("--kafka", kafka.address, "--kafka-prefix", kafka_prefix, "--database", postgres_url)
    both = await asyncio.gather(run_headend("migrate", *flags), run_headend("migrate", *flags))
    assert [done.returncode for done in both] == [0, 0], [done.stderr for done in both]
    assert sql(postgres_url, "SELECT * FROM inventory_schema, operations_schema") == [("9", "6")]
    async with admin_of(kafka) as admin:
        for topic, policy in {
            CLUSTER_CHANGES: "compact",
            ASSIGNMENTS: "compact",
            ALERT_STATE: "compact",
            UPTIME: "compact",
            PULSE: "compact",
            **dict.fromkeys(UNCOMPACTED_TOPICS, "delete"),
        }.items():
            asked = ConfigResource(ConfigResourceType.TOPIC, kafka_prefix + topic, {"cleanup.policy": None})
            [answer] = await admin.describe_configs([asked])
            assert answer.resources[0][4][0][:2] == ("cleanup.policy", policy)

    tables = "SELECT oid, relname FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1"
    before = sql(postgres_url, tables)
    assert await migrate(*flags) == (0, both[0].stdout)
    assert sql(postgres_url, tables) == before
    assert json.loads((await migrate(*flags, "--json"))[1]) == {
        "formats": {"inventory": 9, "operations": 6},
        "topics": [
            kafka_prefix + topic
            for topic in (CLUSTER_CHANGES, ASSIGNMENTS, ALERT_STATE, UPTIME, PULSE, *UNCOMPACTED_TOPICS)
        ],
    }


async def test_tables_of_a_later_release_are_refused(postgres_url):
    assert (await migrate("--database", postgres_url))[0] == 0
    sql(postgres_url, "UPDATE operations_schema SET version_num = '99' RETURNING 1")
    status, said = await migrate("--database", postgres_url)
    assert status == 2
    assert "the operations tables have format 99" in said


async def test_only_the_topic_of_requests_may_have_been_made_with_several_partitions(kafka, kafka_prefix):
    async with admin_of(kafka) as admin:
        await admin.create_topics([NewTopic(f"{kafka_prefix}a.{OPERATION_REQUESTS}", 3, 1)])
        await admin.create_topics([NewTopic(f"{kafka_prefix}b.{ASSIGNMENTS}", 3, 1)])
    assert (await migrate("--kafka", kafka.address, "--kafka-prefix", f"{kafka_prefix}a."))[0] == 0
    status, said = await migrate("--kafka", kafka.address, "--kafka-prefix", f"{kafka_prefix}b.")
    assert status == 1
    assert "has 3 partitions" in said


async def test_a_server_that_is_down_is_named_and_its_password_is_not():
    address = f"127.0.0.1:{free_port()}"
    status, said = await migrate("--database", f"postgresql://user:MARKER@{address}/name", "--timeout", "1s")
    assert (status, "the database does not answer" in said, "MARKER" in said) == (1, True, False)
    status, said = await migrate("--kafka", address, "--timeout", "1s")
    assert (status, f"Kafka at {address} did not answer" in said) == (1, True)


async def test_with_nothing_to_migrate_it_says_what_to_give():
    assert await migrate() == (2, "headend: give --database URL, --kafka HOST:PORT, or both\n")

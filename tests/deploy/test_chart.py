"""There is no Kubernetes here. The chart is held against its schemas, and its containers run as plain processes."""

import base64
import contextlib
import re
import ssl

import aiohttp
import grpc
import kubernetes_validate
import pytest
import trustme
import yaml
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from headend.access.oidc.settings import read_settings
from headend.rpc.channel import Target, open_channel
from headend.rpc.tls import Tls
from tests.deploy.commands import parsed
from tests.deploy.rig import DEPLOY, attempt, output, tool
from tests.deploy.subscriber import subscribing
from tests.support.manual import blocks
from tests.support.ports import free_ports
from tests.support.processes import Process, run_headend
from tests.support.programs import spawn
from tests.support.waiting import eventually

CHART = DEPLOY / "helm" / "headend"
LEAST = {"image": "headend:1", "kafka": "kafka:9092", "operations": {"storeClaim": "store"}}
MOST = LEAST | {
    "secrets": {"files": "files", "keys": "keys"},
    "env": {"HEADEND_KAFKA_TLS": True, "HEADEND_KAFKA_USERNAME": "a$(B)$$: c"},
    "webhooks": {"workflow": {"secret": "hook"}, "grid": {"secret": "grid", "schema": "event-grid"}},
    "placement": {"replicas": 3, "env": {"HEADEND_MOVES_IN_FLIGHT": 1_000_000}},
    "inventory": {"service": {"type": "LoadBalancer", "annotations": {"a": "b"}}},
    "operations": {"storesSecret": "stores", "serviceAccountName": "blobs", "podLabels": {"a/b": "true"}},
    "console": {"hosts": ["a.example.com", "b.example.com"], "tokenSecret": "viewer"},
    "oidc": {
        "issuer": "https://login.example.com",
        "client_id": "headend",
        "roles": {"CN=a: b,OU=é": "admin", "012": {"role": "viewer", "streams": ["*/12/*"]}},
    },
    "oidcSecrets": {"client": "oidc-client", "ca": "oidc-ca"},
    "tolerations": [{"key": "k", "operator": "Exists"}],
}


def rendered(values):
    text = output("helm", "template", "release", CHART, "--values", "-", input=yaml.safe_dump(values))
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


def pods_of(objects):
    return {name: each["spec"]["template"] for (_, name), each in objects.items() if "template" in each.get("spec", ())}


def containers_of(pod):
    return [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]


def environment_of(container, secret):
    """As Kubernetes reads it."""
    return {
        each["name"]: each["value"].replace("$$", "$")
        if "value" in each
        else secret(**each["valueFrom"]["secretKeyRef"])
        for each in container["env"] or ()
    }


def values_in_the_manual():
    [text] = [text for language, text in blocks("docs/production.md") if language == "yaml"]
    return yaml.safe_load(text) | {"image": "headend:1"}


@pytest.mark.parametrize("values", [lambda: LEAST, lambda: MOST, values_in_the_manual], ids=["least", "most", "manual"])
def test_every_object_fits_its_schema_every_service_finds_a_pod_and_every_command_parses(values):
    output("helm", "lint", "--strict", CHART, "--values", "-", input=yaml.safe_dump(values()))
    objects = rendered(values())
    pods = pods_of(objects)
    for (kind, name), each in objects.items():
        kubernetes_validate.validate(each, "1.30", strict=True)
        if kind == "Service":
            selector = each["spec"]["selector"]
            if replica := selector.get("statefulset.kubernetes.io/pod-name"):
                pod = pods[replica.rpartition("-")[0]]
            else:
                [pod] = [pod for pod in pods.values() if selector.items() <= pod["metadata"]["labels"].items()]
            opened = {port["name"] for port in pod["spec"]["containers"][0]["ports"]}
            assert {port["targetPort"] for port in each["spec"]["ports"]} <= opened, name
    for pod in pods.values():
        for container in containers_of(pod):
            mounts = {mount["name"]: mount["mountPath"] for mount in container.get("volumeMounts", ())}
            assert mounts.keys() <= {volume["name"] for volume in pod["spec"].get("volumes", ())}
            if "args" in container:
                parsed(container["args"], environment_of(container, lambda **_: "secret"))
                assert set(re.findall(r"=(/.*)/", "\n".join(container["args"]))) <= set(mounts.values())


def test_every_service_gets_the_provider_and_only_the_console_its_secret(tmp_path):
    objects = rendered(MOST)
    (tmp_path / "oidc.yaml").write_text(objects["ConfigMap", "headend-oidc"]["data"]["oidc.yaml"])
    settings = read_settings(tmp_path / "oidc.yaml")
    assert (settings.roles["CN=a: b,OU=é"].role, settings.roles["012"].streams) == ("admin", ("*/12/*",))
    changed = pods_of(rendered(MOST | {"oidc": MOST["oidc"] | {"role_claim": "roles"}}))
    for service in ("inventory", "placement", "renderer", "operations", "console"):
        pod = pods_of(objects)[f"headend-{service}"]
        [container] = containers_of(pod)
        mounts = {mount["mountPath"] for mount in container["volumeMounts"]}
        assert "--oidc=/etc/headend/oidc/oidc.yaml" in container["args"]
        assert str(settings.ca_file.parent) in mounts
        assert (str(settings.client_secret_file.parent) in mounts) == (service == "console")
        assert pod["metadata"] != changed[f"headend-{service}"]["metadata"]


def test_a_variable_arrives_as_it_was_typed():
    [container] = containers_of(pods_of(rendered(MOST))["headend-placement"])
    flags = parsed(container["args"], environment_of(container, lambda **_: "secret"))
    assert (flags["kafka_username"], flags["kafka_tls"], flags["moves_in_flight"]) == ("a$(B)$$: c", True, 1_000_000)


@pytest.mark.parametrize(("values", "writable"), [(LEAST, True), (MOST, False)])
def test_the_local_store_can_be_written_only_on_a_claim(values, writable):
    [container] = containers_of(pods_of(rendered(values))["headend-operations"])
    assert {"name": "store", "mountPath": "/data/store", "readOnly": not writable} in container["volumeMounts"]


def test_prometheus_scrapes_a_name_that_the_chart_makes_for_each_service():
    [scrape] = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yaml").read_text())["scrape_configs"]
    objects, [relabel], names = rendered(LEAST), scrape["relabel_configs"], scrape["dns_sd_configs"][0]["names"]
    assert len(names) == 5
    for name in names:
        selector = objects["Service", name.partition(".")[0]]["spec"]["selector"]
        assert selector["app.kubernetes.io/component"] == re.fullmatch(relabel["regex"], name)[1]


def test_the_parts_that_terraform_installs_apart_add_up_to_the_whole():
    parts = re.findall(r'parts = \["(\w+)"\]', (DEPLOY / "terraform" / "kubernetes" / "main.tf").read_text())
    apart = [item for part in parts for item in rendered(MOST | {"parts": [part]}).items()]
    assert sorted(apart) == sorted(rendered(MOST).items())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"image": ""}, "set image"),
        ({"kafka": ""}, "set kafka"),
        ({"operations": {}}, "set operations.storeClaim or operations.storesSecret"),
        ({"renderer": {"copies": 3}}, "copies"),
        ({"placement": {"replicas": 0}}, "replicas"),
    ],
)
def test_a_missing_or_mistyped_value_is_named(change, words):
    done = attempt("helm", "template", "release", CHART, "--values", "-", input=yaml.safe_dump(LEAST | change))
    assert done.returncode == 1
    assert words in done.stderr


class Node:
    """Gives each pod a loopback address in place of its Service's name, and folders in place of its volumes."""

    NAMES = ("inventory", "placement-0", "placement-1", "placement", "renderer", "operations", "console")

    def __init__(self, folder, secrets):
        self.hosts = {f"headend-{name}": f"127.0.0.{number}" for number, name in enumerate(self.NAMES, 2)}
        self.ports = dict(zip(("7400", "7480", "7490"), map(str, free_ports(3)), strict=True))
        self._folder, authority = folder, trustme.CA()
        own = authority.issue_cert(*self.hosts.values())
        pems = {"ca.crt": authority.cert_pem, "tls.crt": own.cert_chain_pems[0], "tls.key": own.private_key_pem}
        self._secrets = secrets | {"headend-tls": {key: pem.bytes().decode() for key, pem in pems.items()}}
        self._trust = ssl.create_default_context(cadata=self._secrets["headend-tls"]["ca.crt"])

    def localized(self, text, name):
        text = re.sub(r"(0\.0\.0\.0|(?<=bind ))(?=:74)", self.hosts.get(name, ""), text)
        text = re.sub(r"headend-[\w-]+(?=:74)", lambda host: self.hosts[host[0]], text)
        return re.sub(r"(?<=[: ])74[089]0\b", lambda port: self.ports[port[0]], text)

    def command(self, name, pod, container):
        root, volumes = self._folder / name, {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
        for mount in container.get("volumeMounts", ()):
            (folder := root / mount["mountPath"].lstrip("/")).mkdir(parents=True, exist_ok=True)
            if secret := volumes[mount["name"]].get("secret"):
                content = self._secrets[secret["secretName"]]
                for key in [item["key"] for item in secret.get("items", ())] or content:
                    (folder / key).write_text(content[key])
        arguments = [self.localized(each, name).replace("=/", f"={root}/") for each in container["args"]]
        environment = environment_of(container, lambda name, key: self._secrets[name][key])
        return arguments, environment | {"HEADEND_DATA": str(root / "data")}

    async def run_job(self, name, pod):
        for container in containers_of(pod):
            arguments, environment = self.command(name, pod, container)
            done = await run_headend(*arguments, env=environment)
            assert done.returncode == 0, done.stderr

    async def only_a_leader_answers(self):
        """On several new connections in a row, which a router that took turns would spread."""
        ca = self._folder / "headend-inventory/etc/headend/tls/ca.crt"
        target = Target(f"{self.hosts['headend-placement']}:{self.ports['7400']}", tls=Tls(ca))
        with contextlib.suppress(grpc.aio.AioRpcError):
            for _ in range(6):
                async with open_channel(target) as channel:
                    answer = await HealthStub(channel).Check(HealthCheckRequest(), timeout=10)
                if answer.status != answer.SERVING:
                    return False
            return True
        return False

    async def passes(self, name, pod, probe, path=None):
        [container] = containers_of(pod)
        get = container[probe]["httpGet"]
        [port] = [self.ports[str(each["containerPort"])] for each in container["ports"] if each["name"] == get["port"]]
        url = f"{get.get('scheme', 'http').lower()}://{self.hosts[name]}:{port}{path or get['path']}"
        with contextlib.suppress(aiohttp.ClientConnectionError):
            async with aiohttp.ClientSession() as session, session.get(url, ssl=self._trust) as answer:
                return answer.status == 200
        return False


@pytest.mark.long
async def test_the_containers_make_a_locked_cluster_in_which_a_standby_is_ready_and_gets_no_call(
    tmp_path, kafka, kafka_prefix, postgres_url
):
    values = {"kafka": kafka.address, "env": {"HEADEND_KAFKA_PREFIX": kafka_prefix}, "webhooks": {"w": {"secret": "w"}}}
    objects = rendered(LEAST | values | {"secrets": {"keys": "keys"}})
    pods = pods_of(objects)
    async with contextlib.AsyncExitStack() as stack:
        subscriber = await stack.enter_async_context(subscribing())
        main = {"database": postgres_url, "admin-token": "an-admin-token-for-tests\n"}
        hook = {"url": f"{subscriber.url}\n", "secret": f"whsec_{base64.b64encode(bytes(32)).decode()}\n"}
        node = Node(
            tmp_path, {"headend": main, "w": hook, "keys": {"headend.keys": base64.b64encode(bytes(64)).decode()}}
        )
        await node.run_job("migration", pods["headend-migration"])

        servers = {name: pods[name.rstrip("-01")] for name in node.hosts if name != "headend-placement"}
        processes = {}
        for name, pod in servers.items():
            arguments, environment = node.command(name, pod, *containers_of(pod))
            processes[name] = await stack.enter_async_context(Process(tmp_path, *arguments, env=environment))
        config = tmp_path / "haproxy.cfg"
        config.write_text(
            node.localized(objects["ConfigMap", "headend-router"]["data"]["haproxy.cfg"], "headend-placement")
        )
        router = stack.enter_context(spawn([tool("haproxy"), "-db", "-f", config]))
        stack.callback(router.kill)
        for name, pod in (servers | {"headend-placement": pods["headend-router"]}).items():
            await eventually(lambda name=name, pod=pod: node.passes(name, pod, "readinessProbe"), 90)
        for name, pod in servers.items():
            assert await node.passes(name, pod, "startupProbe")
            assert await node.passes(name, pod, "livenessProbe")

        await eventually(node.only_a_leader_answers)
        await node.run_job("canary", pods["headend-canary"])
        await eventually(lambda: subscriber.successes("canary"))

        placements = [name for name in servers if "placement" in name]
        [leader] = [name for name in placements if await node.passes(name, servers[name], "readinessProbe", "/healthz")]
        assert await processes[leader].stop() == 0
        await eventually(node.only_a_leader_answers)

        for name in placements:
            await processes[name].kill()

        async def the_router_is_not_ready():
            return not await node.passes("headend-placement", pods["headend-router"], "readinessProbe")

        await eventually(the_router_is_not_ready)
        assert not any('"ERROR"' in process.output().upper() for process in processes.values())

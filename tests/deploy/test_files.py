"""What cannot be run here: each file goes through its own tool, and its commands through Headend's parser."""

import asyncio
import json
import re
import shlex
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import grpc
import pytest
import yaml
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from deploy.kafka import broker
from headend.clusterfile import parse_cluster
from headend.rpc.tls import Tls
from headend.serving.server import Server
from tests.deploy.commands import WITHOUT_FLAG, parsed, variables_in, variables_of
from tests.deploy.rig import DEPLOY, attempt, copy_of_target, output
from tests.support.manual import blocks, run_shell
from tests.support.processes import HEADEND
from tests.support.programs import ROOT, TOOLS_BIN, require

PAGE = "docs/production.md"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def test_every_variable_that_a_file_or_the_manual_names_exists():
    files = [
        file
        for file in DEPLOY.rglob("*")
        if file.is_file() and not re.search(r"/[._]{1,2}(terraform|pycache)", str(file))
    ]
    named = set().union(*(variables_in(file.read_text()) for file in [*files, ROOT / PAGE]))
    assert "HEADEND_KAFKA" in named
    assert named - variables_of() - WITHOUT_FLAG == set()


@pytest.mark.parametrize(
    ("arguments", "environment"),
    [
        (["serve", "inventory", "--kafka-brokers", "a:1"], {}),
        (["serve", "inventory"], {"HEADEND_LISTEN": "7400"}),
        (["migrate"], {"HEADEND_ARCHIVE": "/archive"}),
    ],
)
def test_the_check_of_commands_notices_a_wrong_flag_value_or_variable(arguments, environment):
    with pytest.raises(Exception, match=r"No such option|HOST:PORT|HEADEND_ARCHIVE"):
        parsed(arguments, environment)


def test_every_command_in_the_manual_parses():
    scripts = "\n".join(text for language, text in blocks(PAGE) if language == "sh")
    commands = re.findall(r"^headend ([^>#\n]*)", scripts, re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        parsed(shlex.split(command))


async def test_the_certificate_that_the_manual_makes_holds_for_the_names_inside_and_outside(tmp_path):
    require("openssl")
    [script] = [text for _, text in blocks(PAGE) if "openssl req" in text]
    await run_shell(script, cwd=tmp_path)
    server, stop = Server([], "127.0.0.1:0", tls=Tls(None, tmp_path / "tls.crt", tmp_path / "tls.key")), asyncio.Event()
    serving = asyncio.create_task(server.serve(stop))
    trust = grpc.ssl_channel_credentials((tmp_path / "ca.crt").read_bytes())
    try:
        for service in ("inventory", "placement", "renderer", "operations"):
            for name in (f"headend-{service}", f"{service}.headend.example.com"):
                options = [("grpc.ssl_target_name_override", name)]
                async with grpc.aio.secure_channel(f"127.0.0.1:{server.port}", trust, options) as channel:
                    answer = await HealthStub(channel).Check(HealthCheckRequest(), timeout=30, wait_for_ready=True)
                assert answer.status == answer.SERVING
    finally:
        stop.set()
        await serving


def test_the_image_is_built_from_all_that_the_wheel_needs_and_runs_as_a_user():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {"pyproject.toml", "constraints.txt", "hatch_build.py", project["project"]["readme"]}
    needed |= set(wheel["only-include"])
    copied = {
        name for line in re.findall(r"^COPY (?!--from)(.*)", DOCKERFILE, re.MULTILINE) for name in line.split()[:-1]
    }
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in ignored
    assert copied == needed == {line[1:] for line in ignored if line.startswith("!")}
    extras = re.search(r"'\.\[(.*)\]'", DOCKERFILE)[1].split(",")
    assert set(extras) == project["project"]["optional-dependencies"].keys() - {"dev", "solver"}
    assert re.findall(r"^USER (\d+)", DOCKERFILE.rpartition("\nFROM ")[2], re.MULTILINE) == ["10001"]
    assert f"mediamtx={re.search(r'mediamtx:([0-9.]+)', DOCKERFILE)[1]}" in (ROOT / "Makefile").read_text()


def test_the_compose_file_is_valid_stays_on_loopback_and_its_commands_parse():
    done = attempt("docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json")
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    ours = {name: service for name, service in services.items() if service["image"] == "headend"}
    flags = {name: parsed(service["command"], service["environment"]) for name, service in ours.items()}
    assert len(flags) == 8
    for link, service in {"server": "inventory", "placement": "placement", "renderer": "renderer"}.items():
        assert flags["console"][link] == flags[service]["listen"].replace("0.0.0.0", service)
    text = (DEPLOY / "compose-streamers.yaml").read_bytes()
    parse_cluster(text, "compose-streamers.yaml")
    declared = {streamer.pop("name"): streamer for streamer in yaml.safe_load(text)["streamers"]}
    for streamer in ("streamer-a", "streamer-b"):
        assert (flags[streamer]["advertise"], flags[streamer]["server"]) == (streamer, flags["console"]["server"])
        rtsp = flags[streamer]["base_port"]
        urls = {"private_url": f"rtsp://{streamer}:{rtsp}", "public_url": f"rtsp://127.0.0.1:{rtsp}"}
        assert declared[flags[streamer]["name"]] == urls
        published = [(int(port["published"]), port["target"]) for port in services[streamer]["ports"]]
        assert published == [(port, port) for port in range(rtsp, rtsp + 3)]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports}) == len(ports)
    build = services["migrate"]["build"]
    assert (Path(build["context"]), build["dockerfile"]) == (ROOT, "deploy/Dockerfile")
    version = ElementTree.parse(broker.POM).findtext("{*}properties/{*}kafka.version")
    assert services["kafka"]["image"] == f"apache/kafka:{version}"


def test_the_compose_overlay_gives_the_key_file_to_the_three_services_that_need_it(tmp_path):
    (variables := tmp_path / "env").write_text(f"KEY_FOLDER={tmp_path}")
    files = ("--file", DEPLOY / "compose.yaml", "--file", DEPLOY / "compose-key-file.yaml")
    done = attempt("docker-compose", "--env-file", variables, *files, "config", "--format", "json")
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    given = {name: each for name, each in services.items() if "HEADEND_KEY_FILE" in each["environment"]}
    assert set(given) == {"inventory", "renderer", "operations"}
    for service in given.values():
        [mount] = [each["target"] for each in service["volumes"] if each["source"] == str(tmp_path)]
        assert str(parsed(service["command"], service["environment"])["key_file"]) == f"{mount}/headend.keys"


def test_the_systemd_unit_is_valid_and_its_command_parses(tmp_path):
    text = (DEPLOY / "systemd" / "headend-agent.service").read_text()
    unit = tmp_path / "headend-agent.service"
    unit.write_text(text.replace("/opt/headend/.venv/bin/headend", str(HEADEND)))
    done = attempt("systemd-analyze", "verify", unit)
    # It exits 0 at a key that it does not know.
    assert (done.returncode, unit.name in done.stderr) == (0, False), done.stderr

    assert "\nOOMPolicy=continue\n" in text

    settings = " ".join(re.findall(r"^Environment=(.*)", text, re.MULTILINE)).replace("%l", "host").split()
    settings += re.findall(r"^#?(\w+=.*)", (DEPLOY / "systemd" / "agent.env").read_text(), re.MULTILINE)
    command = re.search(r"^ExecStart=\S+ (.*)", text, re.MULTILINE)[1]
    flags = parsed(command.split(), dict(setting.split("=", 1) for setting in settings))
    assert list(map(str, flags["archive"])) == ["/mnt/disk1/archive", "/mnt/disk2/archive"]


def test_the_kubernetes_target_is_valid_and_puts_the_services_between_the_passes(tmp_path):
    plugins = TOOLS_BIN.parent / "plugins"
    provider = next(plugins.rglob("terraform-provider-helm*"), plugins / "terraform-provider-helm")
    require(provider.name, also_in=[provider.parent])
    module = copy_of_target("kubernetes", tmp_path)
    output("tofu", "fmt", "-check", "-diff", "-recursive", module.parent)
    # conda-forge files the provider under Terraform's registry, and OpenTofu looks under its own.
    mirrored = tmp_path.joinpath("plugins", "registry.opentofu.org", *provider.parent.parts[-4:])
    mirrored.parent.mkdir(parents=True)
    mirrored.symlink_to(provider.parent)
    output("tofu", "init", f"-plugin-dir={tmp_path / 'plugins'}", cwd=module)
    output("tofu", "validate", cwd=module)
    edges = re.findall(
        r'helm_release\.(\w+) \(expand\)" -> "\[root\] helm_release\.(\w+)', output("tofu", "graph", cwd=module)
    )
    assert set(edges) == {("canary", "services"), ("services", "migration")}

"""What a program could rely on in an earlier release is still there. Additions pass."""

import inspect
import json
from pkgutil import resolve_name

import pytest

from headend.client import Reporter, Target, Watch
from headend.rpc.access import RULES
from tests.promises.outputs import observe_outputs
from tests.promises.surface import SURFACES, attributes_of, command_lines, parameters_of

RELEASES = {file.stem: json.loads(file.read_text()) for file in sorted(SURFACES.iterdir())}
each_release = pytest.mark.parametrize("released", RELEASES.values(), ids=RELEASES)


def accepts_the_calls_of(old, new):
    """Positional parameters keep their order, all keep their names and defaults, and every new one is optional."""
    positional = [each for each in old if not each.startswith("*")]
    by_name = {each.removeprefix("*, ") for each in new}
    kept = {each.removeprefix("*, ") for each in old}
    in_order = new[: len(positional)] == positional
    return in_order and kept <= by_name and all("=" in each or each.startswith("*") for each in by_name - kept)


@pytest.mark.parametrize(
    ("new", "accepted"),
    [
        (["a", "b=1", "*, c=2"], True),
        (["a", "b=1", "c=2", "*, d=3"], True),
        (["a", "b=1", "*, c=2", "*, d"], False),
        (["a", "*, b=1", "*, c=2"], False),
        (["x", "b=1", "*, c=2"], False),
        (["a", "b=1", "*, c=3"], False),
        (["a", "b=1"], False),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(new, accepted):
    assert accepts_the_calls_of(["a", "b=1", "*, c=2"], new) is accepted


@each_release
def test_every_python_name_is_importable_with_its_parameters_and_fields(released):
    things = {name: resolve_name(name) for name in released["names"]}
    for name, old in released["signatures"].items():
        assert accepts_the_calls_of(old, parameters_of(things[name])), f"{name}{inspect.signature(things[name])}"
    for name, old in released["fields"].items():
        assert set(old) <= {*attributes_of(things[name]), *dir(things[name])}, name


async def test_the_clients_have_the_attributes_that_the_manual_shows():
    reporter, watch = Reporter("a", Target("127.0.0.1:9")), Watch("a", Target("127.0.0.1:9"))
    assert isinstance(reporter.problem, str)
    assert isinstance(watch.problem, str)
    assert not reporter.approved


@each_release
def test_every_command_has_its_arguments_flags_variables_and_defaults(released):
    assert sorted(set(released["commands"]) - set(command_lines())) == []


@each_release
def test_every_rpc_and_web_route_has_an_access_rule(released):
    assert sorted(set(released["routes"]) - set(RULES)) == []


async def test_every_json_field_and_metric_still_comes_out(tmp_path):
    promised = {line for released in RELEASES.values() for line in released["outputs"]}
    assert sorted(promised - await observe_outputs(tmp_path)) == []

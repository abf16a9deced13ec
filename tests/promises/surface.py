"""Lists what a program can rely on, and records it at a release: `python -m tests.promises.surface NAME`.

Never change or remove the record of a release.
"""

import asyncio
import dataclasses
import inspect
import json
import pkgutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import typer.main

from headend.cli.main import app
from headend.rpc.access import RULES
from tests.promises.outputs import observe_outputs
from tests.support.choices import choices_of
from tests.support.programs import extend_path

SURFACES = Path(__file__).with_name("surfaces")

# The manual and the examples show these, besides all that headend.client, headend.archive and headend.v1 export.
SHOWN = [
    "headend.client:Config.from_bytes",
    "headend.client:Config.to_bytes",
    "headend.client:Reporter.run",
    "headend.client:Reporter.update",
    "headend.client:Watch.__aiter__",
    "headend.clusterfile:read_cluster",
    "headend.rpc.access:RULES",
    "headend.rpc.channel:Target",
    "headend.rpc.channel:Tls",
    "headend.rpc.channel:open_channel",
]


def parameters_of(thing):
    """Each parameter as it is written in a `def`, with no annotation. None for what has no signature of ours."""
    is_ours = getattr(thing, "__module__", "").startswith("headend.") and not thing.__module__.startswith("headend.v1")
    if not (is_ours and callable(thing)) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return None
    signature = inspect.signature(thing)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return [("*, " if each.kind is each.KEYWORD_ONLY else "") + str(each) for each in bare]


def attributes_of(thing):
    """The fields of a dataclass or a named tuple."""
    if not inspect.isclass(thing):
        return []
    fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
    return [*fields, *getattr(thing, "_fields", ())]


def python_names():
    names = list(SHOWN)
    for package in ("headend.client", "headend.archive"):
        names += [f"{package}:{name}" for name in import_module(package).__all__]
    for found in pkgutil.iter_modules(import_module("headend.v1").__path__, "headend.v1."):
        exported = vars(import_module(found.name))
        names += [f"{found.name}:{name}" for name in exported if name[0].isupper() and not name.startswith("GRPC_")]
    return sorted(names)


def command_lines(command=None, path="headend"):
    """One line for each command, argument, flag, variable, default and choice."""
    command = command or typer.main.get_command(app)
    yield path
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        for spelling in [f"argument {arguments.index(each) + 1}"] if each in arguments else each.opts:
            line = f"{path} {spelling}"
            yield line
            if each.envvar:
                yield f"{line} from ${each.envvar}"
            if not each.required:
                yield f"{line} defaults to {each.default}"
            if each.multiple or each.nargs == -1:
                yield f"{line} may be repeated"
            yield from (f"{line} may be {choice}" for choice in choices_of(each))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_lines(subcommand, f"{path} {name}")


def main(name):
    extend_path()
    with tempfile.TemporaryDirectory() as folder:
        outputs = asyncio.run(observe_outputs(Path(folder)))
    things = {each: pkgutil.resolve_name(each) for each in python_names()}
    surface = {
        "names": list(things),
        "signatures": {each: found for each, thing in things.items() if (found := parameters_of(thing)) is not None},
        "fields": {each: found for each, thing in things.items() if (found := attributes_of(thing))},
        "commands": sorted(command_lines()),
        "routes": sorted(RULES),
        "outputs": sorted(outputs),
    }
    SURFACES.mkdir(exist_ok=True)
    with (SURFACES / f"{name}.json").open("x") as file:
        file.write(json.dumps(surface, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Lists the public surface: `python -m tests.compatibility.surface > tests/compatibility/surface.txt`."""

import ast
import importlib
import inspect
from pathlib import Path

import click

import tenterhook
from tenterhook._engine import hookspecs as _hookspecs
from tenterhook._loading import config as _config
from tenterhook._loading import discovery as _discovery
from tenterhook._model.record import Record
from tenterhook.adapters._guard import Options
from tenterhook.cli import COMMANDS, _own_command
from tenterhook_plugins.permissions.rules import FIXED_RULES, RULES

PINNED = Path(__file__).with_name("surface.txt")


def arguments(function):
    """Names, kinds and defaults, which are what a caller depends on."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def members(path, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tenterhook")]
    if tenterhook.Event in ours[1:]:
        yield f"{path} is an Event"
        ours.remove(tenterhook.Event)
    fields = [name for base in ours for name in vars(base).get("__annotations__", ())]
    for name in sorted({*fields, *(name for base in ours for name in vars(base))}):
        if not name.startswith("_"):
            member = getattr(cls, name, None)
            yield f"{path}.{name}{arguments(member) if inspect.isroutine(member) else ''}"


def names():
    for module in map(importlib.import_module, ("tenterhook", "tenterhook.agent", "tenterhook.testing")):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if not isinstance(value, type):
                yield path + arguments(value)
                continue
            inherited = value.__init__ in (Record.__init__, Exception.__init__, object.__init__)
            yield path + ("" if inherited else arguments(value.__init__))
            yield from members(path, value)


def adapters():
    """Read as source, since the frameworks need not be installed."""
    for path in sorted(Path(tenterhook.__file__).parent.glob("adapters/[a-z]*.py")):
        body = ast.parse(path.read_text(encoding="utf-8")).body
        public = next(node.value for node in body if ast.unparse(node).startswith("__all__"))
        functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
        for name in ast.literal_eval(public):
            for node in ast.walk(functions[name].args):
                node.annotation = None
            yield f"tenterhook.adapters.{path.stem}.{name}({ast.unparse(functions[name].args)})"


def flags(path, command):
    yield path
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in parameter.opts if isinstance(parameter, click.Option))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from flags(f"{path} {name}", subcommand)


def surface():
    yield from names()
    yield from adapters()
    yield from (f"adapter option {name}" for name in Options.__annotations__)
    yield from (f"rule {name}" for name in RULES | FIXED_RULES)
    yield from (f"hook {name}{arguments(getattr(_hookspecs, name))}" for name in _hookspecs.ALL)
    yield from (f"config {key}" for key in _config._KEYS)
    yield from (f"config agent.{key}" for key in _config._AGENT_KEYS)
    commands = [_own_command(name) for name in COMMANDS]
    for point in _discovery.scan():
        if point["distribution"] == "tenterhook":
            plugin, name = _discovery.load(point["value"]), point["name"]
            yield f"plugin {name} {'off' if point['optional'] else 'on'}"
            settings = inspect.signature(plugin).parameters if isinstance(plugin, type) else ()
            yield from (f"config plugins.{name}.{setting}" for setting in settings)
            commands += plugin().cli_commands() if hasattr(plugin, "cli_commands") else ()
    for command in commands:
        yield from flags(f"command {command.name}", command)


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")

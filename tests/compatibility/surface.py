"""Lists the public names. `python -m tests.compatibility.surface` writes them to surface.txt."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import click

import tenterhook
from tenterhook._engine.registry import CORE_SPECS
from tenterhook._loading import config, discovery
from tenterhook.cli import main
from tenterhook_plugins.permissions.rules import FIXED_RULES, RULES

SNAPSHOT = Path(__file__).with_name("surface.txt")
ADAPTERS = Path(tenterhook.__file__).with_name("adapters")
MODULES = "agent cli files hosts hosts.frameworks hosts.install shell testing testing.conformance"


def members(cls):
    """A class's public members, without those that it inherits from another public class."""
    own = [cls]
    for base in cls.__mro__[1:]:
        if not base.__module__.startswith("tenterhook") or base.__name__ in tenterhook.__all__:
            break
        own.append(base)
    names = {name for base in own for name in (*vars(base), *vars(base).get("__annotations__", ()))}
    return [name for name in names if not name.startswith("_")]


def python_names():
    for module in (tenterhook, *(importlib.import_module(f"tenterhook.{name}") for name in MODULES.split())):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            yield path
            if isinstance(value, type):
                yield from (f"{path}.{member}" for member in members(value))


def adapter_names():
    """These are read from the source, since the frameworks need not be installed."""
    for path in (*ADAPTERS.glob("[a-z]*.py"), *ADAPTERS.glob("[a-z]*/__init__.py")):
        adapter = path.relative_to(ADAPTERS).parts[0].removesuffix(".py")
        public = re.search(r"(?m)^__all__ = (.*)", path.read_text(encoding="utf-8"))[1]
        yield from (f"tenterhook.adapters.{adapter}.{name}" for name in ast.literal_eval(public))


def flags(path, command):
    yield path
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in parameter.opts if isinstance(parameter, click.Option))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from flags(f"{path} {name}", subcommand)


def built_ins():
    for point in discovery.scan():
        if point.distribution == "tenterhook":
            plugin, name = discovery.load(point.value), point.name
            yield f"plugin {name} in {point.group}"
            settings = inspect.signature(plugin).parameters if isinstance(plugin, type) else ()
            yield from (f"config plugins.{name}.{setting}" for setting in settings)
            for command in plugin().cli_commands() if hasattr(plugin, "cli_commands") else ():
                yield from flags(f"command {command.name}", command)


def surface():
    lines = {*python_names(), *adapter_names(), *built_ins()}
    lines |= {f"rule {name}" for name in RULES | FIXED_RULES}
    lines |= {f"hook {name}" for name in CORE_SPECS}
    lines |= {f"config {key}" for key in config._KEYS}
    lines |= {f"config agent.{key}" for key in config._AGENT_KEYS}
    with click.Context(main) as context:
        for name in main.list_commands(context):
            lines.update(flags(f"command {name}", main.get_command(context, name)))
    return sorted(lines)


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in surface()), encoding="utf-8")

"""Lists the public surface. `python -m tests.compatibility.surface` adds what is new to surface.txt."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import click

import tenterhook
from tenterhook._engine.registry import CORE_SPECS, specs_in
from tenterhook._loading import config, discovery
from tenterhook._markers import ROLES
from tenterhook._record import Record
from tenterhook.cli import COMMANDS, _own_command
from tenterhook.hosts.frameworks import Options
from tenterhook.testing import _pytest_plugin
from tenterhook_plugins.permissions.rules import FIXED_RULES, RULES

PINNED = Path(__file__).with_name("surface.txt")
CORE = Path(tenterhook.__file__).parent
MODULES = (
    "",
    ".agent",
    ".files",
    ".hosts",
    ".hosts.frameworks",
    ".hosts.install",
    ".shell",
    ".testing",
    ".testing.conformance",
)


def arguments(function):
    """Names, kinds and defaults, which are what a caller depends on."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return re.sub(r"<function .*? at 0x\w+>", "...", str(inspect.Signature(bare)))


def documented_attributes(cls):
    """Those that the constructor sets, and gives a docstring."""
    return re.findall(r'(?m)^ +self\.(\w+)\b.* = .*\n +"""', inspect.getsource(cls))


def members(path, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tenterhook")]
    if tenterhook.Event in ours[1:]:
        yield f"{path} is an Event"
        ours.remove(tenterhook.Event)
    fields = [
        name
        for base in ours
        for name in (*vars(base).get("__annotations__", ()), *documented_attributes(base))
    ]
    for name in sorted({*fields, *(name for base in ours for name in vars(base))}):
        if not name.startswith("_"):
            member = getattr(cls, name, None)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            yield f"{path}.{name}{arguments(member) if is_method else ''}"


def names():
    for module in (importlib.import_module(f"tenterhook{name}") for name in MODULES):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if not isinstance(value, type):
                yield path + (arguments(value) if inspect.isfunction(inspect.unwrap(value)) else "")
                continue
            is_ours = value.__init__ is not Record.__init__ and "tenterhook" in getattr(
                value.__init__, "__module__", ""
            )
            yield path + (arguments(value.__init__) if is_ours else "")
            yield from members(path, value)


def adapters():
    """Read as source, since the frameworks need not be installed."""
    for path in sorted(CORE.glob("adapters/[a-z]*.py")):
        body = ast.parse(path.read_text(encoding="utf-8")).body
        public = ast.literal_eval(
            next(node.value for node in body if ast.unparse(node).startswith("__all__"))
        )
        functions = {
            node.name: node for node in body if isinstance(node, ast.FunctionDef) and node.name in public
        }
        returned = {ast.unparse(function.returns).strip("'") for function in functions.values()}
        for cls in (node for node in body if isinstance(node, ast.ClassDef) and node.name in returned):
            methods = [node for node in cls.body if isinstance(node, ast.FunctionDef) and node.name[0] != "_"]
            functions |= {f"{cls.name}.{method.name}": method for method in methods}
        for name in {*public, *functions}:
            signature = ""
            if name in functions:
                for node in ast.walk(functions[name].args):
                    node.annotation = None
                signature = f"({ast.unparse(functions[name].args).removeprefix('self, ')})"
            yield f"tenterhook.adapters.{path.stem}.{name}{signature}"


def flags(path, command):
    yield path
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in parameter.opts if isinstance(parameter, click.Option))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from flags(f"{path} {name}", subcommand)


def built_ins():
    for point in discovery.scan():
        if point["distribution"] == "tenterhook":
            plugin, name = discovery.load(point["value"]), point["name"]
            yield f"plugin {name} {'off' if point['optional'] else 'on'}"
            settings = inspect.signature(plugin).parameters if isinstance(plugin, type) else ()
            yield from (f"config plugins.{name}.{setting}" for setting in settings)
            declared = (
                specs_in(plugin.tenterhook_hookspecs) if hasattr(plugin, "tenterhook_hookspecs") else ()
            )
            yield from (f"hook {spec.name}{arguments(spec.function)}" for spec in declared)
            for command in plugin().cli_commands() if hasattr(plugin, "cli_commands") else ():
                yield from flags(f"command {command.name}", command)


def surface():
    yield from names()
    yield from adapters()
    yield from built_ins()
    yield from (f"adapter option {name}" for name in Options.__annotations__)
    yield from (f"rule {name}" for name in RULES | FIXED_RULES)
    yield from (f"role {name}" for name in ROLES)
    yield from (f"hook {name}{arguments(spec.function)}" for name, spec in CORE_SPECS.items())
    yield from (f"config {key}" for key in config._KEYS)
    yield from (f"config agent.{key}" for key in config._AGENT_KEYS)
    fixtures = re.findall(r"@pytest.fixture.*\ndef (\w+)", inspect.getsource(_pytest_plugin))
    yield from (f"fixture {name}" for name in fixtures)
    source = "".join(path.read_text(encoding="utf-8") for path in CORE.rglob("*.py"))
    yield from (
        f"plugin attribute {name}" for name in re.findall(r'attr\(\S*plugin, "(tenterhook_\w+)"', source)
    )
    for group in ("tenterhook.hosts", "tenterhook.stores"):
        ours = [point for point in discovery.scan(group) if point["distribution"] == "tenterhook"]
        yield from (f"entry point {group} {point['name']}" for point in ours)
    for name in COMMANDS:
        yield from flags(f"command {name}", _own_command(name))


def pinned():
    return set(PINNED.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | set(surface()))), encoding="utf-8")

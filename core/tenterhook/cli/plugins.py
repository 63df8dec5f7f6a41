"""Runs `tenterhook plugins`, which lists, describes and switches plugins, and `tenterhook trust`."""

import inspect
import json
import os
from typing import Any

import click

from tenterhook._data import type_name
from tenterhook._engine.registry import CORE_SPECS, hook_names
from tenterhook._errors import ConfigError, TenterhookError, describe, sentence, suggest
from tenterhook._loading import config
from tenterhook._loading.plugin import Plugin, plugin_in
from tenterhook._loading.settings import parameters, without_secrets
from tenterhook._loading.setup import Setup
from tenterhook._process.install import installer_of
from tenterhook._trust import in_main_checkout, is_trusted, set_trusted
from tenterhook.cli import packages
from tenterhook.cli._common import load_setup, loading_options, say, warn
from tenterhook.cli._editing import editing_config, project_config_path
from tenterhook.files import read_json, user_config_path
from tenterhook.hosts._find import client_named
from tenterhook.hosts.install import listings


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
@loading_options
@click.pass_context
def plugins(ctx: click.Context, as_json: bool) -> None:
    """List, install and switch plugins."""
    if ctx.invoked_subcommand:
        return
    setup = load_setup()
    listing = [_describe(plugin, setup) for _, plugin in sorted(setup.plugins.items())]
    if as_json:
        click.echo(json.dumps(listing, indent=2, default=str))
    else:
        _show(listing, setup)
    for problem in (*setup.errors, setup.untrusted, *setup.notices, unused_command_hooks(setup)):
        if problem:
            warn(f"\n{problem}")


def _describe(plugin: Plugin, setup: Setup) -> dict[str, Any]:
    """Return a plugin's row, as --json prints it."""

    def shown(key: str, value: Any) -> Any:
        # What only tightens is policy, such as the paths in `secrets`.
        return value if key in plugin.settings.tightening else without_secrets(key, value)

    return {
        "name": plugin.name,
        "enabled": plugin.enabled,
        "decided_by": plugin.decided_by,
        "distribution": plugin.origin,
        "hooks": [] if plugin.error else [impl.hook for impl in plugin.impls if impl in setup.registry.impls],
        "shadowed_by": setup.switches.shadowed.get(plugin.name),
        "settings": {key: shown(key, value) for key, value in plugin.settings.values.items()},
        "sources": [
            {"setting": key, "value": shown(key, value), "file": source}
            for key, parts in plugin.settings.sources.items()
            for value, source in parts
        ],
        "error": plugin.error,
    }


def _show(listing: list[dict[str, Any]], setup: Setup) -> None:
    """Print the plugins, and then the order in which their hooks are called."""
    width = max((len(row["name"]) for row in listing), default=0)
    indent = " " * (width + 10)
    for row in listing:
        state, colour = _state(row)
        decided = f"{'on' if row['enabled'] else 'off'} in {row['decided_by']}" if row["decided_by"] else ""
        say(f"{row['name']:{width}}  {state:6}  {row['distribution']}  {decided}".rstrip(), colour)
        if row["shadowed_by"]:
            say(f"{indent}shadowed in {row['shadowed_by']}")
        for part in row["sources"]:
            value = json.dumps(part["value"], ensure_ascii=False, default=str)
            say(f"{indent}{part['setting']} = {value}  # {part['file']}")
        if row["error"] and not row["shadowed_by"]:
            say(
                f"{indent}{row['error']}.\n{indent}It blocks every prompt and call until it is fixed or off.",
                "red",
            )
    order: dict[str, list[str]] = {hook: [] for hook in CORE_SPECS}
    for impl in setup.registry.impls:
        if not setup.plugins[impl.plugin].error:
            order.setdefault(impl.hook, []).append(f"({impl.plugin})" if impl.is_shadowed else impl.plugin)
    if any(order.values()):
        say("\nCall order")
    for hook, names in order.items():
        if names:
            say(f"  {hook:21}  {', '.join(names)}")


def _state(row: dict[str, Any]) -> tuple[str, str | None]:
    if row["error"]:
        return "broken", "red"
    if not row["enabled"]:
        return "off", None
    return ("shadow", "yellow") if row["shadowed_by"] else ("on", "green")


def unused_command_hooks(setup: Setup) -> str | None:
    """Return a hint if there are command hooks that do not run. A plugin that is off cannot say so."""
    plugin = setup.plugins.get("command_hooks")
    if plugin is None or plugin.enabled:
        return None
    try:
        sources = installer_of(client_named("claude-code")).sources()
    except TenterhookError:  # it is only a hint, and `plugins` must work on a damaged install
        return None
    files = [_short(path, scope) for path, scope in sources.items() if scope != "system" and _has_hooks(path)]
    if not files:
        return None
    return (
        f"The command hooks in {' and '.join(files)} don't run in tenterhook's agent. "
        "To run them: tenterhook plugins enable command_hooks"
    )


def _has_hooks(path: str) -> bool:
    """Say whether a settings file lists a command besides our own."""
    try:
        return any(each.command and not each.is_ours for each in listings(read_json(path)))
    except ConfigError:
        return False


def _short(path: str, scope: str) -> str:
    if scope == "project":
        return os.path.relpath(path)
    home = os.path.join(os.path.expanduser("~"), "")
    return f"~/{path.removeprefix(home)}" if path.startswith(home) else path


@plugins.command()
@click.argument("name")
def show(name: str) -> None:
    """Describe a plugin, with its hooks, settings and defaults."""
    setup = load_setup()
    if (plugin := setup.plugins.get(name)) is None:
        raise ConfigError(f"There is no plugin named {name!r}. {suggest(name, setup.plugins)}")
    say(f"{name}  {'on' if plugin.enabled else 'off'}  {plugin.origin}")
    try:
        imported = plugin_in(plugin.importer())
    except Exception as error:
        raise TenterhookError(f"It cannot load: {describe(error)}.") from None
    if description := imported.__doc__ or getattr(inspect.getmodule(imported), "__doc__", None):
        say(f"\n{inspect.cleandoc(description)}")
    say(f"\nHooks: {', '.join(hook_names(imported)) or 'none'}")
    settings = parameters(imported)
    say(f"\nSettings, in the table [plugins.{name}]:" if settings else "\nIt has no settings.")
    for key, each in settings.items():
        kind = "" if each.annotation is each.empty else f": {type_name(each.annotation)}"
        default = f" = {without_secrets(key, each.default) if each.default else each.default!r}"
        say(f"  {key}{kind}{'  # required' if each.default is each.empty else default}")
    if plugin.error:
        warn(f"\nIt cannot load: {sentence(plugin.error)}")


plugins.add_command(packages.install)
plugins.add_command(packages.uninstall)


# Switching a plugin on or off.


def _switch_command(key: str, opposite: str, summary: str) -> click.Command:
    """Make the `enable` or `disable` command, which adds a name to the list under `key`."""

    @click.command(key, help=f"{summary} NAME may also be PLUGIN:HOOK.")
    @click.argument("name")
    @click.option("--project", is_flag=True, help="Edit the project's config, not your own.")
    def switch(name: str, project: bool) -> None:
        setup = load_setup()
        if setup.all_known and name.partition(":")[0] not in setup.plugins and not setup.untrusted:
            absent = ConfigError(f"There is no plugin named {name!r}. {suggest(name, setup.plugins)}")
        else:
            absent = None
        path, plugin = user_config_path(), setup.plugins.get(name.partition(":")[0])
        if plugin is not None and plugin.of_project and not project:
            # In your own file the name would reach every other project's plugin that is called so.
            if key == "enable" and plugin.decided_by == path:
                with editing_config(path) as table:
                    table["disable"] = [entry for entry in table.get("disable", []) if entry != name]
            project = True
        if project:
            path = project_config_path()
        _edit(path, name, add_to=key, remove_from=opposite, absent=absent)
        say(f"{key.capitalize()}d {name} in {path}")
        _warn_if_overruled(name, key == "enable")

    return switch


def _edit(path: str, name: str, *, add_to: str, remove_from: str, absent: ConfigError | None) -> None:
    """Move a name from one list to the other. One that names no plugin can only be removed."""
    with editing_config(path) as table:
        if not all(isinstance(table.get(key, []), list) for key in (add_to, remove_from, "require")):
            raise ConfigError(f"{path}: enable, disable and require must be lists of names.")
        if add_to == "disable" and name in table.get("require", []):
            raise ConfigError(f"{path} requires {name!r}. Take it out of `require` first.")
        if absent and name not in table.get(remove_from, []):
            raise absent
        while name in table.get(remove_from, []):
            table[remove_from].remove(name)
        if not absent and name not in table.get(add_to, []):
            table.setdefault(add_to, []).append(name)


def _warn_if_overruled(name: str, wanted: bool) -> None:
    setup = load_setup()
    plugin = setup.plugins.get(name)
    if problem := next(iter(setup.errors), setup.untrusted):
        warn(str(problem))
    elif plugin and plugin.enabled != wanted:
        warn(f"But it stays {'on' if plugin.enabled else 'off'} here, as {plugin.decided_by} says.")
    elif plugin and plugin.error:
        warn(f"But it cannot load, and so blocks every prompt and call: {plugin.error}.")


plugins.add_command(_switch_command("enable", "disable", "Switch a plugin on."))
plugins.add_command(_switch_command("disable", "enable", "Switch a plugin off."))


@click.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False, resolve_path=True))
@click.option("--revoke", is_flag=True, help="Take the trust back.")
def trust(folder: str, revoke: bool) -> None:
    """Let a folder's config run code and switch guards off.

    This covers FOLDER (by default the current one) and the folder of the project config that applies
    to it, but no subfolder's config.
    """
    found = config.find_project_file(folder)
    for each in dict.fromkeys([folder, os.path.dirname(found) if found else folder]):
        set_trusted(each, not revoke)
        if revoke and is_trusted(each):
            warn(f"{each} is a worktree of {in_main_checkout(each)}, and shares its trust. Revoke it there.")
        else:
            say(f"{'No longer trusting' if revoke else 'Trusting'} {each}")

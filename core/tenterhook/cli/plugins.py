"""`tenterhook plugins`"""

import json
import os
from typing import Any

import click

from tenterhook._engine.registry import CORE_SPECS
from tenterhook._errors import ConfigError, suggest
from tenterhook._loading import config
from tenterhook._loading.config import without_secrets
from tenterhook._loading.plugin import Plugin
from tenterhook._loading.setup import Setup
from tenterhook.cli._common import given_config, load_setup, loading_options, say, warn
from tenterhook.cli._config_file import editing
from tenterhook.cli._hints import unused_command_hooks
from tenterhook.files import user_config_path


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
@loading_options
@click.pass_context
def plugins(ctx: click.Context, as_json: bool) -> None:
    """List the plugins, or switch one on or off."""
    if ctx.invoked_subcommand:
        return
    setup = load_setup()
    listing = [_describe(plugin, setup) for _, plugin in sorted(setup.plugins.items())]
    if as_json:
        click.echo(json.dumps(listing, indent=2, default=str))
    else:
        _show(listing, setup)
    for problem in filter(
        None, [*setup.errors, setup.untrusted, *setup.notices, unused_command_hooks(setup)]
    ):
        warn(f"\n{problem}")


def _describe(plugin: Plugin, setup: Setup) -> dict[str, Any]:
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


def _switch_command(key: str, opposite: str, summary: str) -> click.Command:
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
                with editing(path) as table:
                    table["disable"] = [entry for entry in table.get("disable", []) if entry != name]
            project = True
        if project:
            found = config.explicit_path(given_config()) or config.find_project_file(".")
            path = found or os.path.abspath(config.PROJECT_FILE)
        _edit(path, name, add_to=key, remove_from=opposite, absent=absent)
        say(f"{key.capitalize()}d {name} in {path}")
        _warn_if_overruled(name, key == "enable")

    return switch


def _edit(path: str, name: str, *, add_to: str, remove_from: str, absent: ConfigError | None) -> None:
    with editing(path) as table:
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

"""Provides the `tenterhook` command, and finds its subcommands.

A subcommand is one of our own, one from an entry point in the group `tenterhook.commands`, or one from a
plugin's `cli_commands` hook. Only the last kind needs the config and the plugins to load.
"""

import importlib
import io
import sys
from typing import Any

import click

from tenterhook import Hooks, TenterhookError, printable
from tenterhook._errors import PluginError, describe, suggest
from tenterhook._hooks import engine_of, hooks_from, hooks_without
from tenterhook._loading import discovery
from tenterhook._loading.discovery import COMMANDS_GROUP
from tenterhook.cli._common import load_hooks, load_setup, loading_options, show_note, stdout_to_stderr, warn
from tenterhook.cli._editing import add_to_setting

__all__ = ["add_to_setting", "load_hooks", "loading_options"]

# The module of each of our own. It is imported on demand, so that a fault in one leaves `doctor` working.
COMMANDS = {
    "chat": "agent",
    "check": "check",
    "demo": "demo",
    "doctor": "doctor",
    "hook": "install",
    "init": "scaffold",
    "install": "install",
    "new": "scaffold",
    "plugins": "plugins",
    "run": "agent",
    "trust": "plugins",
    "uninstall": "install",
}
_HELP_GROUPS = {
    "Guard the agent that you use": ("install", "doctor", "uninstall", "proxy", "hook"),
    "See and take back what the agent did": ("checkpoints", "diff", "undo", "audit"),
    "See and change what the plugins do": ("demo", "check", "allow", "plugins", "trust"),
    "Write a plugin": ("init", "new"),
    "Use tenterhook's own agent": ("chat", "run"),
}
_OWN_OPTIONS = ("-h", "--help", "--version")


class _Main(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # whatever the locale can't spell
        return super().main(*args, **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Let options come before the subcommand too. With no subcommand, they are the chat's."""
        if args and (args[0] in _OWN_OPTIONS or not args[0].startswith("-")):
            return super().parse_args(ctx, args)
        take_values = {
            flag
            for option in _standalone_command("chat").params
            if isinstance(option, click.Option) and not option.is_flag
            for flag in option.opts
        }
        at = 0
        while at < len(args) and args[at].startswith("-"):
            at += 2 if args[at] in take_values else 1
        name = args[at] if at < len(args) else "chat"
        if name in _standalone_names():
            args = [name, *args[:at], *args[at + 1 :]]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_working_commands(ctx))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = _working_commands(ctx)
        grouped = {name for names in _HELP_GROUPS.values() for name in names}
        groups = {**_HELP_GROUPS, "From plugins": tuple(sorted(commands.keys() - grouped))}
        for title, names in groups.items():
            rows = [
                (f"{name:11}", commands[name].get_short_help_str(formatter.width - 15))
                for name in names
                if name in commands and not commands[name].hidden
            ]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS or cmd_name in _standalone_names():
            return _standalone_command(cmd_name)
        if "plugin_commands" not in ctx.meta:
            ctx.obj = load_hooks()
            ctx.meta["plugin_commands"] = _plugin_commands(ctx.obj)
        offered: dict[str, click.Command] = ctx.meta["plugin_commands"]
        if cmd_name not in offered:
            raise click.UsageError(_why_unknown(cmd_name, [*_standalone_names(), *offered]), ctx)
        return offered[cmd_name]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (TenterhookError, OSError) as error:
            if isinstance(error, BrokenPipeError):
                raise
            raise click.ClickException(printable(str(error))) from error


def _standalone_names() -> list[str]:
    """List the commands that need no config and no plugin."""
    return [*COMMANDS, *discovery.names(COMMANDS_GROUP)]


def _standalone_command(name: str) -> click.Command:
    """Import one of our own commands, or one from an entry point."""
    if name in COMMANDS:
        own: click.Command = getattr(importlib.import_module(f"{__name__}.{COMMANDS[name]}"), name)
        return own
    target = discovery.entry_point(COMMANDS_GROUP, name).value
    try:
        command = discovery.load(target)
    except Exception as error:
        raise TenterhookError(f"The command {name!r} cannot load: {describe(error)}.") from None
    if not isinstance(command, click.Command):
        raise TenterhookError(f"The entry point {name} = {target} must be a click command.")
    return command


def _plugin_commands(hooks: Hooks) -> dict[str, click.Command]:
    """Collect the commands from `cli_commands`. A name that is taken is an error."""
    owners = dict.fromkeys(COMMANDS, "tenterhook")
    owners |= {point.name: point.distribution for point in discovery.scan(COMMANDS_GROUP)}
    commands = {}
    impls = [impl for impl in engine_of(hooks).registry.impls if impl.hook == "cli_commands"]
    for impl in impls:
        alone = hooks_without(hooks, [other for other in impls if other is not impl])
        for offer in engine_of(alone).collect("cli_commands", show_note):
            if not isinstance(offer, click.Command) or not offer.name:
                warn(f"Ignored {offer!r} from cli_commands: it must be a click command with a name.")
            elif offer.name in owners:
                raise PluginError(
                    f"Both {owners[offer.name]} and the plugin {impl.plugin!r} provide the command "
                    f"{offer.name!r}. Rename one, or run `tenterhook plugins disable {impl.entry}`."
                )
            else:
                commands[offer.name], owners[offer.name] = offer, f"the plugin {impl.plugin!r}"
    return commands


def _working_commands(ctx: click.Context) -> dict[str, click.Command]:
    """Return every command that loads, for the help. This never asks about trust and never fails."""
    commands = {name: _standalone_command(name) for name in COMMANDS}
    with stdout_to_stderr():
        for point in discovery.scan(COMMANDS_GROUP):
            name = point.name
            if name in COMMANDS:
                owner = point.distribution
                warn(f"Both tenterhook and {owner} provide the command {name!r}. Uninstall {owner}.")
            try:
                commands[name] = _standalone_command(name)
            except TenterhookError as error:
                warn(str(error))
        setup = load_setup()
        if not setup.errors:
            ctx.obj = hooks_from(setup)
            try:
                ctx.meta["plugin_commands"] = _plugin_commands(ctx.obj)
            except PluginError as error:
                warn(str(error))
    return {**commands, **ctx.meta.get("plugin_commands", {})}


def _why_unknown(name: str, known: list[str]) -> str:
    """Say why there is no such command, which may be that its plugin is off or broken."""
    plugins = load_setup().plugins
    off = sorted(plugin.name for plugin in plugins.values() if not plugin.enabled)
    owner = plugins.get(name) or plugins.get(name.replace("-", "_"))
    if owner and owner.error:
        message = f"The plugin {owner.name!r} cannot load: {owner.error}."
    elif owner and not owner.enabled:
        message = (
            f"The plugin {owner.name!r} is off. Switch it on with `tenterhook plugins enable {owner.name}`."
        )
    else:
        message = f"No such command {name!r}. {suggest(name, known)}"
        if off:
            message += f"\nIt may belong to a plugin that is off ({', '.join(off)}): "
            message += "run `tenterhook plugins enable NAME`."
    return printable(message)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tenterhook", message="%(prog)s %(version)s")
@loading_options
def main() -> None:
    """Plugins that stand between an AI agent and your machine.

    With no command, starts a chat. New here? Try `tenterhook demo`.
    """

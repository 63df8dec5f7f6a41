"""The `tenterhook` command. Each subcommand is a module, imported when it is needed."""

import importlib
import io
import sys
from typing import Any

import click

from tenterhook import Hooks, TenterhookError
from tenterhook._engine import reserved
from tenterhook._hooks import engine_of, hooks_from
from tenterhook.cli import _common

GROUPS = {
    "Guard the agent that you use": ("install", "doctor", "uninstall", "proxy", "hook"),
    "See and change what the plugins do": ("demo", "check", "plugins", "trust"),
    "Write a plugin": ("init", "new"),
    "Use tenterhook's own agent": ("chat", "run"),
}
COMMANDS = tuple(name for names in GROUPS.values() for name in names)
_OWN_OPTIONS = ("-h", "--help", "--version")


class _Main(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # whatever the locale can't spell
        return super().main(*args, **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Options may come before the subcommand too. With no subcommand, they are the chat's."""
        if args and (args[0] in _OWN_OPTIONS or not args[0].startswith("-")):
            return super().parse_args(ctx, args)
        take_values = {
            flag
            for option in _own_command("chat").params
            if isinstance(option, click.Option) and not option.is_flag
            for flag in option.opts
        }
        at = 0
        while at < len(args) and args[at].startswith("-"):
            at += 2 if args[at] in take_values else 1
        name = args[at] if at < len(args) else "chat"
        return super().parse_args(ctx, [name, *args[:at], *args[at + 1 :]] if name in COMMANDS else args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] in COMMANDS and args[0] not in reserved.COMMANDS:
            # Plugins must load to say whether one owns this name, and --disable must hold for that too.
            _own_command(args[0]).make_context(args[0], args[1:], parent=ctx, resilient_parsing=True)
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*COMMANDS, *_offered_quietly(ctx)})

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        offered = [name for name in self.list_commands(ctx) if name not in COMMANDS]
        for title, names in {**GROUPS, "From plugins": tuple(offered)}.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            rows = [
                (f"{name:11}", command.get_short_help_str(formatter.width - 15))
                for name, command in commands.items()
                if command is not None and not command.hidden
            ]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in reserved.COMMANDS:
            return _own_command(cmd_name)
        if cmd_name in COMMANDS:  # a plugin may have had this name first
            return _offered_quietly(ctx).get(cmd_name) or _own_command(cmd_name)
        if "plugin_commands" not in ctx.meta:
            ctx.obj = _common.load_hooks()
            ctx.meta["plugin_commands"] = _plugin_commands(ctx.obj)
        command: click.Command | None = ctx.meta["plugin_commands"].get(cmd_name)
        if command is None:
            raise click.UsageError(_why_unknown(cmd_name, [*COMMANDS, *ctx.meta["plugin_commands"]]), ctx)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (TenterhookError, OSError) as error:
            if isinstance(error, BrokenPipeError):
                raise
            raise click.ClickException(_common.printable(str(error))) from error


def _own_command(name: str) -> click.Command:
    command: click.Command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
    return command


def _offered_quietly(ctx: click.Context) -> dict[str, click.Command]:
    """The plugins' commands, with no question about trust and no error about config."""
    if "plugin_commands" not in ctx.meta:
        try:
            ctx.obj = hooks_from(_common.load_setup())
            with _common.stdout_to_stderr():
                ctx.meta["plugin_commands"] = _plugin_commands(ctx.obj)
        except TenterhookError:
            ctx.meta["plugin_commands"] = {}
    commands: dict[str, click.Command] = ctx.meta["plugin_commands"]
    return commands


def _plugin_commands(hooks: Hooks) -> dict[str, click.Command]:
    commands = {}
    for offer in engine_of(hooks).collect("cli_commands", _common.show_note):
        if isinstance(offer, click.Command) and offer.name and offer.name not in reserved.COMMANDS:
            commands[offer.name] = offer
        else:
            _common.warn(f"Ignored {offer!r} from cli_commands: it must be a click command with a new name.")
    return commands


def _why_unknown(name: str, known: list[str]) -> str:
    from tenterhook._errors import suggest

    plugins = _common.load_setup().plugins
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
    return _common.printable(message)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tenterhook", message="%(prog)s %(version)s")
@_common.loading_options
def main() -> None:
    """Plugins that stand between an AI agent and your machine.

    With no command, starts a chat. New here? Try `tenterhook demo`.
    """

"""Gives the commands what they share: the loading options, loading, editing config, and messages."""

import difflib
import os
import sys
import termios
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TypeVar

import click

from tenterhook import Hooks, Note, printable
from tenterhook._engine.engine import Watcher
from tenterhook._errors import ConfigError, TenterhookError
from tenterhook._hooks import hooks_from
from tenterhook._loading import config
from tenterhook._loading.setup import Setup
from tenterhook._stores import FileStore
from tenterhook._trust import is_trusted, set_trusted
from tenterhook.files import (
    PROJECT_FILE,
    PYPROJECT,
    find_checkout,
    read_text,
    user_config_path,
    write_atomically,
)

Command = TypeVar("Command", bound=Callable[..., Any])


def loading_options(command: Command) -> Command:
    """Add --config, --enable and --disable. `load_hooks` reads them, so the command gets no arguments."""

    def remember(ctx: click.Context, option: click.Parameter, values: tuple[str, ...]) -> None:
        ctx.meta.setdefault(f"tenterhook.{option.name}", []).extend(values)

    for flag, metavar, text in (
        ("--disable", "NAME", "Switch a plugin, or PLUGIN:HOOK, off for this run."),
        ("--enable", "NAME", "Switch a plugin on for this run."),
        ("--config", "FILE", "Use this file in place of the project's config."),
    ):
        option = click.option(
            flag,
            metavar=metavar,
            help=text,
            multiple=True,
            expose_value=False,
            is_eager=True,
            callback=remember,
        )
        command = option(command)
    return command


def given_config() -> str | None:
    """Return the last file given with --config."""
    return next(reversed(given("config")), None)


def given(option: str) -> list[str]:
    """List the values given for one of the loading options."""
    values: list[str] = click.get_current_context().meta.get(f"tenterhook.{option}", [])
    return values


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Send stdout to stderr, with what a C library or a child process prints."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def load_setup(watcher: Watcher | None = None, *, imports: bool = True) -> Setup:
    """Load the config and plugins, and keep any problems. This never raises and never asks."""
    watcher = watcher or Watcher()  # or tracebacks would be logged, and commands report failures themselves
    with stdout_to_stderr():  # plugins may print as they are imported
        return Setup(
            given_config(),
            enable=given("enable"),
            disable=given("disable"),
            watcher=watcher,
            workstation=True,
            imports=imports,
        )


def load_hooks(*, ask: bool = True, keep_state: bool = True) -> Hooks:
    """Load the plugins as the config and `loading_options` arrange them, from inside a click command.

    :param ask: Whether to ask the person about an untrusted project, and stop if nobody agrees. If false,
        the settings that need trust are ignored, with a warning.
    :param keep_state: If false, the session's state stays in memory, unless the config names a store.
    """
    setup = load_trusted_setup() if ask else load_setup()
    hooks = hooks_from(setup)
    if setup.untrusted is not None:
        warn(f"{setup.untrusted} Until then they are ignored.")
    setup.engine.keeps_sessions = keep_state or not isinstance(setup.engine.store, FileStore)
    return hooks


def load_trusted_setup(watcher: Watcher | None = None) -> Setup:
    """Load, and stop at a wrong config. About an untrusted one, ask the person if there is a terminal."""
    setup = load_setup(watcher)
    if setup.untrusted is not None and setup.project_file is not None:
        if not can_ask():
            raise setup.untrusted
        warn(str(setup.untrusted))
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed ahead is no answer
        if not click.confirm(
            "Trust this folder, so that its files can run code and switch guards off?", err=True
        ):
            raise click.exceptions.Exit(1)
        set_trusted(os.path.dirname(setup.project_file), True)
        setup = load_setup(watcher)
    if setup.errors:
        raise setup.errors[0]
    return setup


def project_config_path() -> str:
    """Return the project's config file. A new one goes in the nearest trusted folder, or at the top."""
    if found := config.explicit_path(given_config()) or config.find_project_file("."):
        return found
    here = Path.cwd()
    top = Path(checkout.root) if (checkout := find_checkout(here)) else here
    trusted = (each for each in (here, *here.parents) if each.is_relative_to(top) and is_trusted(str(each)))
    return str(next(trusted, top) / PROJECT_FILE)


def add_to_setting(
    plugin: str, key: str, items: Sequence[str | dict[str, str]], *, project: bool = False, yes: bool = False
) -> None:
    """Add to a list among a plugin's settings, from inside a click command. Warn if that has no effect.

    :param project: Edit the project's config, not the person's own. This gives the project no trust.
    :param yes: Show the lines that change, but don't ask before writing them.
    """
    path = project_config_path() if project else user_config_path()
    present = config.read(path).plugins.get(plugin, {}).get(key, []) if config.exists(path) else []
    if not isinstance(present, list):
        raise ConfigError(f"{path}: [plugins.{plugin}] setting {key!r} must be a list.")
    if new := [item for item in items if item not in present]:
        with editing_config(
            path, review=lambda lines: _review(f"{plugin}.{key} in {path}", lines, yes)
        ) as table:
            _append(table, plugin, key, new)
        say("Written.")
    else:
        say(f"{path} has that already.")
    setup = load_setup()
    loaded = setup.plugins.get(plugin)
    in_effect = loaded.settings.values.get(key, []) if loaded else []
    if setup.errors or any(item not in in_effect for item in items):
        causes = setup.errors or ([setup.untrusted] if project and setup.untrusted else setup.notices)
        warn(" ".join(["But it has no effect yet.", *map(str, causes)]))


def _append(table: Any, plugin: str, key: str, items: list[str | dict[str, str]]) -> None:
    import tomlkit
    from tomlkit.items import AoT, InlineTable

    for name, header in (("plugins", tomlkit.table(is_super_table=True)), (plugin, tomlkit.table())):
        table = table.setdefault(name, tomlkit.inline_table() if isinstance(table, InlineTable) else header)
    array = table.setdefault(key, tomlkit.array())
    for item in items:
        if isinstance(item, dict) and not isinstance(array, AoT):
            array.append(inline := tomlkit.inline_table())  # which spaces its keys, as a dict's would not be
            inline.update(item)
        elif isinstance(item, str) and isinstance(array, AoT):
            raise ConfigError(f"[[plugins.{plugin}.{key}]] holds only tables. Add {item!r} to it by hand.")
        else:
            array.append(item)


def _review(place: str, lines: list[str], yes: bool) -> None:
    say(f"For {place}:")
    for line in lines:
        say(f"  {line}".rstrip(), "green" if line.startswith("+") else "red")
    if yes:
        return
    if not can_ask():
        raise TenterhookError("Nothing was written, as there is no terminal to ask. Add --yes.")
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed ahead is no answer
    click.confirm("Write this?", abort=True, err=True)


@contextmanager
def editing_config(path: str, review: Callable[[list[str]], None] | None = None) -> Iterator[Any]:
    """Yield our table in a config file, and save it with its comments, order and line ends kept.

    `review` is first given the lines that change, each marked `+` or `-`, and raises to keep the file.
    """
    import tomlkit

    text = read_text(path) if os.path.lexists(path) else ""
    try:
        document = tomlkit.parse(text.replace("\r\n", "\n"))
    except tomlkit.exceptions.TOMLKitError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None
    if os.path.basename(path) == PYPROJECT:
        yield document.setdefault("tool", tomlkit.table(True)).setdefault("tenterhook", tomlkit.table())
    else:
        yield document
    edited = tomlkit.dumps(document)
    try:
        is_faithful = tomllib.loads(edited) == document.unwrap()
    except tomllib.TOMLDecodeError:
        is_faithful = False
    if not is_faithful:  # tomlkit can misplace a key among dotted keys and inline tables
        raise ConfigError(f"{path} is laid out in a way that cannot be edited safely. Edit it by hand.")
    if review:
        lines = difflib.ndiff(text.splitlines(), edited.splitlines())
        review([line for line in lines if line[0] in "+-" and line[1:].strip()])
        if text != (read_text(path) if os.path.lexists(path) else ""):
            raise ConfigError(f"{path} has changed meanwhile, so nothing was written. Try again.")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_atomically(path, edited.replace("\n", "\r\n" if "\r\n" in text else "\n").encode())


def can_ask() -> bool:
    """Say whether a person can see a question and answer it. A pipe that says "yes" is not a person."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def warn(text: str) -> None:
    """Print a line on stderr, with its control characters spelt out."""
    click.echo(printable(text), err=True)


def show_note(note: Note) -> None:
    warn(f"[{note.plugin}] {note}")


def say(text: str = "", colour: str | None = None) -> None:
    """Print a line on stdout, with its control characters spelt out."""
    click.secho(printable(text), fg=None if os.environ.get("NO_COLOR") else colour)

"""Defines `tenterhook install` and `uninstall`, and the `hook` command that a client runs."""

import difflib
import os
import shutil

import click

from tenterhook._errors import TenterhookError, printable, suggest
from tenterhook._loading.setup import Setup
from tenterhook._process.doctor import unverified_notice
from tenterhook._process.handover import DEADLINE_SECONDS, main
from tenterhook._process.install import (
    InstallPlan,
    cache_folder,
    installations,
    installer_of,
    launched_installation,
    launcher_path,
    plan_install,
    plan_uninstall,
    record_settings,
    remove_unused_launcher,
    text_of,
    this_installation,
    write_launcher,
)
from tenterhook.cli._common import can_ask, confirm, given, loading_options, say
from tenterhook.files import data_dir, user_config_path
from tenterhook.hosts import Client, client_named, client_names, clients
from tenterhook.hosts._find import DEFAULT, labelled

_ABOUT_COMMITTING = {
    "project": "Don't commit the file: it would block every prompt for anyone who has not run `tenterhook "
    "install`. --shared writes one that you can commit.",
    "shared": "Commit the file. Where tenterhook is missing, it refuses calls and says how to install it.",
}
_PURPOSES = {
    "audit": "audit (a log of every call)",
    "checkpoints": "checkpoints (for `tenterhook undo`)",
    "redact": "redact (masks secrets)",
}

_project_option = click.option("--project", is_flag=True, help="Edit this folder's settings, not your own.")
_shared_option = click.option("--shared", is_flag=True, help="As --project, for settings that you commit.")
_dry_run_option = click.option("--dry-run", is_flag=True, help="Show the change without making it.")
_deadline_option = click.option(
    "--deadline",
    type=click.IntRange(1, 86400),
    metavar="SECONDS",
    help=f"How long plugins may take over one event.  [default: {DEADLINE_SECONDS:g}]",
)


@click.command()
@click.argument("host", required=False)
@_project_option
@_shared_option
@_dry_run_option
@_deadline_option
@click.option("--repair-launcher", is_flag=True, hidden=True)  # the launcher itself asks for this
def install(
    host: str | None, project: bool, shared: bool, dry_run: bool, deadline: int | None, repair_launcher: bool
) -> None:
    """Make a coding client run your plugins.

    Adds tenterhook to the client's settings and keeps everything else in them, as well as the options of an
    earlier install. HOST is claude-code, codex, copilot, cursor (unverified), gemini, opencode, pi or a
    plugin's client. With none, offers those found.
    """
    if repair_launcher:
        write_launcher()
        return
    cache = cache_folder()
    if cache and not shared:
        raise TenterhookError(
            f"This copy of tenterhook is in a cache ({cache}), so a launcher that names it would stop "
            "working. Install it with `uv tool install` or `pipx install`, and run that copy."
        )
    scope = _scope_of(project, shared)
    chosen = [_client_for(host)] if host else _choose_clients()
    for client in chosen:
        plan = plan_install(client, scope, deadline)
        if not dry_run and not cache:
            _install_launcher()  # first, since an entry without it blocks everything
            record_settings(plan.path)
        _apply(plan, dry_run, done="Installed in", nothing="Already installed in")
        if not client.verified:
            say(unverified_notice(client), "yellow")
        if not dry_run:
            for line in installer_of(client).advice(scope):
                say(line)
    if chosen and not dry_run:
        _say_next_steps(scope)


@click.command()
@click.argument("host", required=False)
@_project_option
@_shared_option
@_dry_run_option
@click.option("--yes", "-y", is_flag=True, help="With no HOST, take out everything without asking.")
def uninstall(host: str | None, project: bool, shared: bool, dry_run: bool, yes: bool) -> None:
    """Take tenterhook out of a coding client's settings.

    With no HOST, offers to take it out of all the settings that it finds, other projects' too.
    """
    if host is None and (project or shared):
        raise click.UsageError("--project and --shared need a HOST.")
    if host is None:
        _uninstall_everywhere(dry_run, yes)
    else:
        _uninstall(plan_uninstall(_client_for(host), _scope_of(project, shared)), dry_run)
    if not dry_run and remove_unused_launcher():
        say(f"Also removed the launcher, {launcher_path()}. Restart any client that is running.")
    if host is None:
        _say_what_stays()


def _uninstall(plan: InstallPlan, dry_run: bool) -> None:
    nothing = "Nothing was removed from" if plan.left else "Not installed in"
    _apply(plan, dry_run, done="Uninstalled from", nothing=nothing)


def _uninstall_everywhere(dry_run: bool, yes: bool) -> None:
    found = [plan.path for _, plan in installations()]
    if not found:
        say("tenterhook is in no client's settings.")
    elif not (dry_run or yes or can_ask()):
        listing = "".join(f"\n  {path}" for path in found)
        raise click.UsageError(printable(f"Name a client, or give --yes to take tenterhook out of:{listing}"))
    for client, plan in installations():
        question = f"Take tenterhook out of {client.title}, in {plan.path}?"
        if dry_run or yes or confirm(question, default=True):
            _uninstall(plan, dry_run)


def _say_what_stays() -> None:
    kept = {
        data_dir(): "checkpoints, with copies of your projects' secret files, and the audit log",
        user_config_path(): "your config",
    }
    if lines := [f"  {path}: {what}" for path, what in kept.items() if os.path.exists(path)]:
        say("\n".join(["\nThis stays until you delete it:", *lines]))


@click.command()
@click.option(
    "--host",
    type=click.Choice(client_names()),
    metavar="HOST",
    default=DEFAULT,
    show_default=True,
    help="The client, as for `install`.",
)
@_deadline_option
@click.option("--entry", metavar="NAME", help="Tells this entry from one in another settings file.")
@click.option("--client-pid", metavar="PID", help="Keep the plugins loaded while this process lives.")
@loading_options
def hook(host: str, deadline: int | None, entry: str | None, client_pid: str | None) -> None:
    """Answer one event of a coding client.

    Reads the client's JSON on stdin and prints the reply. `tenterhook install` makes a client call this.
    """
    if os.isatty(0):
        raise click.UsageError(
            "This reads a coding client's JSON on stdin. To try a call, use `tenterhook check`."
        )
    loading = [f"--{name}={value}" for name in ("config", "enable", "disable") for value in given(name)]
    own = {"host": host, "deadline": deadline, "entry": entry, "client-pid": client_pid}
    main([*(f"--{name}={value}" for name, value in own.items() if value), *loading])


def _install_launcher() -> None:
    """Write the launcher, and say so if it is new or started another installation."""
    before, now = launched_installation(), this_installation()
    write_launcher()
    if before is None:
        say(f"Wrote the launcher, {launcher_path()}")
    elif not before.is_same_as(now):
        say(f"Every client will start {now.script}, in place of {before.script}.", "yellow")


def _say_next_steps(scope: str) -> None:
    if scope in _ABOUT_COMMITTING:
        say(_ABOUT_COMMITTING[scope])
    if not launcher_path().exists() and not shutil.which("tenterhook"):
        say("`tenterhook` is not on your own PATH, so the client will refuse calls until it is.", "yellow")
    _say_what_is_on()
    say("\nCheck that it works: tenterhook doctor")


def _say_what_is_on() -> None:
    """Name the plugins that run though the person has not asked for them."""
    plugins = Setup(workstation=True, imports=False).plugins
    if names := [name for name, each in sorted(plugins.items()) if each.of_workstation and each.enabled]:
        say(f"\nOn by default: {', '.join(_PURPOSES.get(name, name) for name in names)}.")
        say(f"Their data is in {data_dir()}, where only you can read it.")
        say("To switch one off: tenterhook plugins disable NAME")


def _client_for(host: str) -> Client:
    if host not in (names := client_names()):
        raise click.UsageError(f"There is no host {host!r}. {suggest(host, names)}")
    return client_named(host)


def _scope_of(project: bool, shared: bool) -> str:
    if shared:
        return "shared"
    return "project" if project else "user"


def _apply(plan: InstallPlan, dry_run: bool, *, done: str, nothing: str) -> None:
    """Carry out a plan or show its diff, and say what came of it."""
    if not plan.changes:
        say(f"{nothing} {plan.path}")
    elif dry_run:
        for path, text in plan.changes.items():
            old, new = (text_of(path) or "").splitlines(), (text or "").splitlines()
            for line in difflib.unified_diff(old, new, path, path, lineterm=""):
                say(line, {"+": "green", "-": "red"}.get(line[0]))
    else:
        plan.carry_out()
        say(f"{done} {plan.path}", "green")
        for path, text in plan.changes.items():
            if path != plan.path:
                say(f"Also {'removed' if text is None else 'wrote'} {path}")
    for entry in plan.left:
        say(
            f"Left the {entry.event} hook in {entry.path} for you to edit, since it does more than run "
            f"tenterhook: {entry.command}",
            "yellow",
        )


def _choose_clients() -> list[Client]:
    """Ask about each client that is on this machine."""
    found = [client for client in clients().values() if _is_present(client)]
    if not found:
        names = ", ".join(map(labelled, client_names()))
        raise click.UsageError(f"Found no coding client here. Name one: {names}.")
    if not can_ask():
        lines = "".join(
            f"\n  tenterhook install {client.name}{'' if client.verified else '  # unverified'}"
            for client in found
        )
        raise click.UsageError(f"Name a client. These are on this machine:{lines}")
    return [
        client
        for client in found
        if confirm(f"Found {labelled(client.name, client.title)}. Install tenterhook in it?", default=True)
    ]


def _is_present(client: Client) -> bool:
    own = [path for path, scope in installer_of(client).sources().items() if scope == "user"]
    return bool(shutil.which(client.program)) or any(os.path.isdir(os.path.dirname(path)) for path in own)

"""`tenterhook install`"""

import difflib
import os
import shutil

import click

from tenterhook._errors import suggest
from tenterhook._process import complaints
from tenterhook._process.doctor import unverified
from tenterhook._process.install import Plan, installer_of, plan_install, text_of
from tenterhook.cli._common import say
from tenterhook.cli._offer import agrees, is_terminal, mention_built_ins, offer_built_ins
from tenterhook.cli.hook import deadline_option
from tenterhook.hosts import Client, client_named, client_names, clients
from tenterhook.hosts._find import labelled

project_option = click.option("--project", is_flag=True, help="Edit this folder's settings, not your own.")
shared_option = click.option("--shared", is_flag=True, help="As --project, for settings that you commit.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the change without making it.")

_ABOUT_COMMITTING = {
    "project": "The file names a path on this machine, so don't commit it: elsewhere it would block every "
    "call. --shared writes one that you can commit.",
    "shared": "Commit the file. Where tenterhook is missing, it refuses calls and says how to install it.",
}


@click.command()
@click.argument("host", required=False)
@project_option
@shared_option
@dry_run_option
@deadline_option
@click.option(
    "--worker/--no-worker",
    default=None,
    help="Keep plugins loaded through a session, or start a process for each event.  [default: worker]",
)
def install(
    host: str | None, project: bool, shared: bool, dry_run: bool, deadline: int | None, worker: bool | None
) -> None:
    """Make a coding client run your plugins.

    Adds tenterhook to the client's settings and keeps everything else in them, as well as the options of an
    earlier install. HOST is claude-code, codex, copilot, cursor (unverified), gemini, opencode, pi or a
    plugin's client. With none, offers those found.
    """
    scope = scope_of(project, shared)
    chosen = [client_for(host)] if host else _choose()
    for client in chosen:
        plan = plan_install(client, scope, deadline, worker)
        apply(plan, dry_run, done="Installed in", nothing="Already installed in")
        if not client.verified:
            say(unverified(client), "yellow")
        if not dry_run:
            complaints.forget(client.name)
            for line in installer_of(client).advice(scope):
                say(line)
    if dry_run or not chosen:
        return
    if scope in _ABOUT_COMMITTING:
        say(_ABOUT_COMMITTING[scope])
    if shared and not shutil.which("tenterhook"):
        say("`tenterhook` is not on your own PATH, so the client will refuse calls until it is.", "yellow")
    if is_terminal():
        offer_built_ins()
    say("\nCheck that it works:       tenterhook doctor")
    if not is_terminal():
        mention_built_ins()


def client_for(host: str) -> Client:
    if host not in (names := client_names()):
        raise click.UsageError(f"There is no host {host!r}. {suggest(host, names)}")
    return client_named(host)


def scope_of(project: bool, shared: bool) -> str:
    return "shared" if shared else "project" if project else "user"


def apply(plan: Plan, dry_run: bool, *, done: str, nothing: str) -> None:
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


def _choose() -> list[Client]:
    found = [client for client in clients().values() if _is_present(client)]
    if not found:
        names = ", ".join(map(labelled, client_names()))
        raise click.UsageError(f"Found no coding client here. Name one: {names}.")
    if not is_terminal():
        lines = "".join(
            f"\n  tenterhook install {client.name}{'' if client.verified else '  # unverified'}"
            for client in found
        )
        raise click.UsageError(f"Name a client. These are on this machine:{lines}")
    return [
        client
        for client in found
        if agrees(f"Found {labelled(client.name, client.title)}. Install tenterhook in it?")
    ]


def _is_present(client: Client) -> bool:
    own = [path for path, scope in installer_of(client).sources().items() if scope == "user"]
    return bool(shutil.which(client.program)) or any(os.path.isdir(os.path.dirname(path)) for path in own)

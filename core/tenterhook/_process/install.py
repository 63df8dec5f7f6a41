"""Decides what `install` and `uninstall` change, and keeps the launcher that every entry runs."""

import os
import re
import shlex
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from tenterhook._errors import TenterhookError, describe
from tenterhook._events import Event, PreToolUse, ResultEvent, StopEvent, ToolEvent
from tenterhook._hookspecs import is_guarded
from tenterhook._loading import discovery
from tenterhook._process import relay
from tenterhook._process.handover import DEADLINE_SECONDS, MARGIN_SECONDS, MAX_TIMEOUT_SECONDS, parse_deadline
from tenterhook.files import canonical, private_dir, write_atomically
from tenterhook.hosts import Client, client_named, client_names, clients
from tenterhook.hosts._hook_command import LAUNCHER_OR_PATH, LAUNCHER_PATH, THROUGH_LAUNCHER, HookCommand
from tenterhook.hosts.install import Entry, Installer

_NO_LAUNCHER = (
    f"tenterhook cannot start, as ~/{LAUNCHER_PATH} is missing. The person must run tenterhook install."
)
_NOT_INSTALLED = (
    "This project requires tenterhook, which is not on the PATH. The person must install tenterhook "
    "(from where their team gets it, since it is not on PyPI) and restart this client."
)
# On the usual path it runs only the shell's built-ins, and then becomes the relay.
_LAUNCHER = """\
#!/bin/sh
# Every coding client starts tenterhook through this file, which `tenterhook install` writes.
script={script}
python={python}
relay={relay}

can_start() {{ [ -x "$python" ] && [ -f "$relay" ]; }}

# Once the environment is rebuilt, the same command writes this file again. The PATH is never searched:
# a project's own environment may lead it, and would then guard every project.
if [ "$1" = --repaired ]; then
    shift
elif ! can_start || [ "$script" -nt "$0" ]; then
    (cd / && "$script" install --repair-launcher) </dev/null >/dev/null 2>&1 &&
        exec /bin/sh "$0" --repaired "$@"
fi
can_start && exec "$python" -I -S "$relay" --long-timeout "$@"

printf 'tenterhook cannot start, as %s is gone or broken. ' "$script" >&2
echo 'The person must put it back, or run `tenterhook install` from where it is now.' >&2
exit 1 # an entry that guards makes this a block, whereas 2 at a stop would mean "go on working"
"""


@dataclass(frozen=True)
class InstallPlan:
    """The changes to one client's settings."""

    path: str
    changes: dict[str, str | None]
    """Each file's new text, or None to delete it."""
    left: list[Entry]
    """Entries that do more than run us, which are the person's to edit."""

    def carry_out(self) -> None:
        """Make the changes in order, so that new entries are in place before the old ones go."""
        for path, text in self.changes.items():
            if text is None:
                os.unlink(path)
            else:
                os.makedirs(os.path.dirname(canonical(path)), exist_ok=True)
                write_atomically(path, text.encode(errors="backslashreplace"))
        top = Path(self.path).parent
        for path in self.changes:
            parent, *ancestors = Path(path).parents
            with suppress(OSError):
                for folder in (parent, *(each for each in ancestors if each.is_relative_to(top))):
                    folder.rmdir()  # only if it is empty


def installer_of(client: Client) -> Installer:
    """Load the object that edits and checks a client's settings."""
    try:
        kind = discovery.load(client.installer)
    except Exception as error:
        raise TenterhookError(f"The installer of {client.name!r} cannot load: {describe(error)}.") from None
    if not (isinstance(kind, type) and issubclass(kind, Installer)):
        raise TenterhookError(f"{client.installer}, the installer of {client.name!r}, is no Installer class.")
    return kind(client)


def plan_install(client: Client, scope: str, deadline: int | None = None) -> InstallPlan:
    """Work out a client's new settings. What is not given stays as the present entries have it."""
    installer = installer_of(client)
    path, *former = installer.paths(scope)
    present = [entry for each in (path, *former) for entry in installer.entries(each)]
    own = [entry for entry in present if command_of(entry).alone]
    left = [entry for entry in present if entry not in own]
    # To add ours beside such an entry would judge each event twice.
    covered = {each.event for each in left if each.path == path and not each.partial}
    covered -= {each.event for each in own}
    entries = []
    for event, kind in client.events.items():
        if event not in covered:
            command = _updated(_present_command(event, own, client.events), client.name, scope, kind)
            if deadline is not None:
                command = command._replace(deadline=str(deadline))
            entries.append(_entry(installer, path, event, command))
    changes = installer.write(path, entries)
    for each in former:
        changes |= installer.remove(each)
    return InstallPlan(path, _without_unchanged(changes), left)


def plan_uninstall(client: Client, scope: str) -> InstallPlan:
    """Work out a client's settings without our entries."""
    installer = installer_of(client)
    paths = installer.paths(scope)
    changes: dict[str, str | None] = {}
    left = []
    for path in paths:
        changes |= installer.remove(path)
        left += [entry for entry in installer.entries(path) if not command_of(entry).alone]
    return InstallPlan(next(iter(changes), paths[0]), _without_unchanged(changes), left)


def installations() -> Iterator[tuple[Client, InstallPlan]]:
    """Find our entries in the person's settings, this folder's and any others that `install` has edited.

    Each plan is made as it is asked for, so one can be carried out before the next.
    """
    recorded = [Path(path) for path in _recorded_settings() if os.path.exists(path)]
    here, seen = Path.cwd(), set()
    folders = dict.fromkeys([here, *(folder for path in recorded for folder in path.parents)])
    for folder, client, scope in product(folders, clients().values(), ("user", "project", "shared")):
        if not folder.is_dir():  # an earlier plan has emptied it
            continue
        with chdir(folder):
            paths = tuple(installer_of(client).paths(scope))
            if paths in seen or not (folder == here or Path(paths[0]) in recorded):
                continue
            seen.add(paths)
            plan = plan_uninstall(client, scope)
        if plan.changes or plan.left:
            yield client, plan


def command_of(entry: Entry) -> HookCommand:
    """Take an entry's command apart."""
    return HookCommand.find(entry.command) or HookCommand(entry.command, alone=False)


def deadline_of(command: HookCommand) -> float:
    """Return the seconds that a command gives the plugins."""
    return parse_deadline((command.deadline or "").strip("'\"")) or DEADLINE_SECONDS


def text_of(path: str | Path) -> str | None:
    """Return a file's text just as it is stored, to compare or search, or None if there is no file."""
    if not os.path.exists(path):
        return None
    return Path(path).read_bytes().decode(errors="replace")


def _without_unchanged(changes: Mapping[str, str | None]) -> dict[str, str | None]:
    return {path: text for path, text in changes.items() if text != text_of(path)}


def _present_command(event: str, own: Sequence[Entry], events: Mapping[str, type[Event]]) -> HookCommand:
    """Find the command whose flags an event keeps: its own, or else the one before a tool, or else any."""
    same_event = [each for each in own if each.event == event]
    before_tool = [each for each in own if events.get(each.event) is PreToolUse]
    candidates = [*same_event, *before_tool, *own]
    return command_of(candidates[0]) if candidates else HookCommand("")


def _updated(old: HookCommand, host: str, scope: str, kind: type[Event]) -> HookCommand:
    """Return the command to write, with the person's variables and flags from the old one."""
    if scope != "shared":
        refusal = shlex.quote(_NO_LAUNCHER) if _fails_closed(kind) else None
        return old._replace(program=THROUGH_LAUNCHER, host=host, scope=scope, refusal=refusal)
    for word in (*old.variables, *old.flags):
        if re.search(r"""(^|[=>])["']?/""", word):
            raise TenterhookError(
                f"Shared settings can hold no absolute path. Take {word} out of them first."
            )
    # Prompts pass where tenterhook is missing, so that the agent can tell a teammate why calls don't.
    refusal = None
    if is_guarded(kind) and issubclass(kind, ToolEvent):
        teams_own = old.refusal if old.program != THROUGH_LAUNCHER else None
        refusal = teams_own or shlex.quote(_NOT_INSTALLED)
    return old._replace(program=LAUNCHER_OR_PATH, host=host, scope=scope, refusal=refusal)


def _entry(installer: Installer, path: str, event: str, command: HookCommand) -> Entry:
    kind = installer.client.events[event]
    timeout = deadline_of(command) + MARGIN_SECONDS
    if issubclass(kind, ToolEvent | StopEvent):
        timeout = max(timeout, MAX_TIMEOUT_SECONDS)  # for `event.extend_deadline`
    if _fails_closed(kind):
        ending = " || exit 2"  # the one status that blocks in every client
    elif issubclass(kind, StopEvent) and installer.continues_by_exit_status:
        ending = ""
    else:
        ending = " || true"  # a client may take a failure at a stop for "go on working"
    return Entry(path, event, f"{command}{ending}", timeout, guards=is_guarded(kind))


def _fails_closed(kind: type[Event]) -> bool:
    return is_guarded(kind) or issubclass(kind, ResultEvent)


# The launcher


@dataclass(frozen=True)
class Installation:
    """The files of one copy of tenterhook that a launcher names."""

    script: str
    """The `tenterhook` command. Its links are not followed, since they outlast what they point to."""
    python: str
    relay: str

    def is_same_as(self, other: "Installation") -> bool:
        """Say whether both are one environment, whose Python has several names."""
        if self.script == other.script:
            return True
        folders = {canonical(os.path.dirname(each.python)) for each in (self, other)}
        return len(folders) == 1 and canonical(self.relay) == canonical(other.relay)


def this_installation() -> Installation:
    """Describe the copy of tenterhook that is running."""
    script = os.path.abspath(sys.argv[0])
    if os.path.basename(script) != "tenterhook" or not os.path.isfile(script):  # as under `python -m`
        script = os.path.join(os.path.dirname(sys.executable), "tenterhook")
    return Installation(script, sys.executable, os.path.abspath(relay.__file__))


def launched_installation() -> Installation | None:
    """Describe the copy that the launcher starts. Return None if it is missing or names none."""
    try:
        words = shlex.split(os.fsdecode(launcher_path().read_bytes()), comments=True)
        values = dict(word.split("=", 1) for word in words[:3])
        return Installation(values["script"], values["python"], values["relay"])
    except (OSError, ValueError, KeyError):
        return None


def launcher_path() -> Path:
    return Path.home() / LAUNCHER_PATH


def launcher_text(installation: Installation) -> bytes:
    """Return the launcher that starts an installation."""
    values = {name: shlex.quote(path) for name, path in vars(installation).items()}
    return os.fsencode(_LAUNCHER.format_map(values))


def write_launcher() -> None:
    """Make the launcher start this installation."""
    path, installation = launcher_path(), this_installation()
    private_dir(str(path.parent))
    write_atomically(path, launcher_text(installation), 0o700)
    with suppress(OSError):
        # A script that is dated in the future would have it repair itself at every event.
        dated = os.stat(installation.script).st_mtime_ns
        if dated > time.time_ns():
            os.utime(path, ns=(dated, dated))


def record_settings(path: str) -> None:
    """Note a file that needs the launcher, since `uninstall` may be run from another project."""
    recorded = _recorded_settings()
    if path not in recorded:
        private_dir(str(_record_path().parent))
        write_atomically(_record_path(), os.fsencode("".join(f"{each}\n" for each in [*recorded, path])))


def remove_unused_launcher() -> bool:
    """Delete the launcher unless some settings still name it, or may. Say whether it was deleted."""
    try:
        paths = _recorded_settings()
        for name in client_names():
            paths += installer_of(client_named(name)).sources()
        if not launcher_path().exists() or any(LAUNCHER_PATH in (text_of(path) or "") for path in paths):
            return False
    except (TenterhookError, OSError):
        return False
    launcher_path().unlink()
    _record_path().unlink(missing_ok=True)
    with suppress(OSError):
        launcher_path().parent.rmdir()  # only if it is empty
    return True


def cache_folder() -> Path | None:
    """Find the cache that holds this installation, as under `uvx` and `pipx run`, which prune it."""
    for path in (sys.executable, sys.argv[0]):
        # The search starts above the environment, since uv tags a lasting one as a cache too.
        for folder in Path(os.path.abspath(path)).parents[2:]:
            if re.fullmatch(r"(archive|builds|environments)-v\d+", folder.name):
                return folder
            if path == sys.executable and (folder / "CACHEDIR.TAG").exists():
                return folder
    return None


def _record_path() -> Path:
    return launcher_path().with_name("installed-in")


def _recorded_settings() -> list[str]:
    if not _record_path().exists():
        return []
    return [os.fsdecode(line) for line in _record_path().read_bytes().splitlines()]

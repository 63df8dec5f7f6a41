"""Records what a script's paths stand for before it runs, since running it changes the disk."""

from __future__ import annotations

from typing import Any

from tenterhook.shell._access import Access
from tenterhook.shell._disk import Disk
from tenterhook.shell._effect import Effect
from tenterhook.shell._script import Script
from tenterhook.shell._values import Value

_FIELDS = ("action", "path", "real", "recursive", "glob", "expected", "guessed")


def needs_record(script: Script) -> bool:
    """Say whether the script could read differently once it has run."""
    return not script.read_only or any(each.program in ("cd", "pushd", "popd") for each in script.commands())


def record(script: Script) -> list[dict[str, Any]]:
    """Return the local accesses as JSON data. It holds paths, and none of the text that is written."""
    positions = {command: position for position, command in enumerate(script.commands(wrappers=True))}
    disk = Disk("/")
    return [
        {
            **{name: getattr(access, name) for name in _FIELDS},
            "command": access.command and positions[access.command],
            "understood": access.understood,
            "paths": {
                path: access.real if path == access.path else disk.resolve(path, follow_last=True)
                for path in access.paths()
            },
        }
        for access in script.accesses
        if _is_local(access)
    ]


def restore(script: Script, recorded: list[dict[str, Any]], project_dir: str) -> None:
    """Replace the local accesses of a script, parsed again after it ran, with the recorded ones."""
    commands, disk = dict(enumerate(script.commands(wrappers=True))), Disk(project_dir)
    parsed: dict[tuple[object, ...], list[Access]] = {}
    for access in reversed(script.accesses):
        parsed.setdefault((access.action, access.path, access.command), []).append(access)
    accesses: list[Access] = []
    for fields in recorded:
        action, path, command = fields["action"], fields["path"], commands.get(fields["command"])
        if same := parsed.get((action, path, command)):
            access = same.pop()
        else:  # as for `mv a d`, where `d` has become a folder
            source = command.source if command else path
            access = Access(Effect(action, Value(path)), "/", False, source, command, disk)
        accesses.append(_RecordedAccess(access, fields))
    script.accesses = (*accesses, *(access for access in script.accesses if not _is_local(access)))


def _is_local(access: Access) -> bool:
    return access.known and not access.remote


class _RecordedAccess(Access):
    """An access whose wildcards and links stand for what they did before the call."""

    def __init__(self, access: Access, fields: dict[str, Any]) -> None:
        vars(self).update(vars(access), **{name: fields[name] for name in _FIELDS})
        self._fields = fields
        self._found = list(fields["paths"]), True

    @property
    def understood(self) -> bool:
        return bool(self._fields["understood"])

    def _real(self, path: str) -> str:
        return str(self._fields["paths"][path])

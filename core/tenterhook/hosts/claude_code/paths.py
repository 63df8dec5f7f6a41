"""Where Claude Code keeps its settings, plans and memories, and which folders it counts as workspace."""

import json
import os
from contextlib import suppress
from typing import Any

from tenterhook._trust import is_trusted
from tenterhook.files import canonical
from tenterhook.hosts._client import Folders

_FILES = ("settings.json", "settings.local.json")
_MANAGED = ("/etc/claude-code/", "/Library/Application Support/ClaudeCode/")
_GUARDED_NAMES = (
    *(f".claude/{name}" for name in _FILES),
    ".mcp.json",
    "claude-code/managed-settings.json",
    "claude-code/managed-settings.d/",
    "claudecode/managed-settings.json",
    "claudecode/managed-settings.d/",
)


def user_folder() -> str:
    return os.path.abspath(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))


def folders(project_dir: str) -> Folders:
    own = canonical(user_folder())
    users = _read(os.path.join(own, "settings.json"))
    scratch = [f"{own}/plans/", f"{own}/projects/*/memory/", f"{own}/agent-memory/"]
    scratch += (f"{path}/" for path in _resolved([users.get("autoMemoryDirectory")], project_dir))
    workspaces = _added(users, project_dir)
    home = canonical(os.path.expanduser("~"))
    for name in _FILES:
        # A project's settings could switch our hook off, so they need no trust to name another project.
        for path in _added(_read(os.path.join(project_dir, ".claude", name)), project_dir):
            is_personal = os.path.commonpath([home, path]) == path or path.startswith(f"{home}/.")
            if not is_personal or is_trusted(project_dir):
                workspaces.append(path)
    return Folders(
        guarded_names=_GUARDED_NAMES,
        guarded=(*(os.path.join(user_folder(), name) for name in _FILES), *_MANAGED),
        scratch=tuple(scratch),
        workspaces=tuple(workspaces),
    )


def _added(settings: dict[str, Any], project_dir: str) -> list[str]:
    permissions = settings.get("permissions")
    names = permissions.get("additionalDirectories") if isinstance(permissions, dict) else None
    return _resolved(names, project_dir) if isinstance(names, list) else []


def _resolved(names: list[Any], project_dir: str) -> list[str]:
    paths = []
    for name in names:
        if isinstance(name, str) and name:
            with suppress(ValueError):  # no path can hold a NUL, or what the locale cannot spell
                paths.append(canonical(os.path.join(project_dir, os.path.expanduser(name))))
    return paths


def _read(path: str) -> dict[str, Any]:
    """A file that Claude Code could not read adds no folder there either."""
    if not os.path.isfile(path):
        return {}
    try:
        with open(path, "rb") as file:
            settings = json.load(file)
    except (OSError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}

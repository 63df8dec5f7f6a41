"""Which paths hold tenterhook's own config, plugins and state, or a client's hook settings."""

from __future__ import annotations

import os

from tenterhook import data_dir
from tenterhook.shell import Access

from .workspace import Workspace, with_real, within

# In any folder: a new one is found by the next session that starts there.
GUARDED_ANYWHERE = (
    "tenterhook.toml",
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".codex/config.toml",
    ".gemini/settings.json",
    ".cursor/hooks.json",
    "claude-code/managed-settings.json",
    "claudecode/managed-settings.json",
)
# With the clients' folders, which are moved, copied or deleted whole. In lower case, as macOS compares names.
_ENDINGS = tuple(f"/{name}" for name in (*GUARDED_ANYWHERE, ".claude", ".codex", ".gemini", ".cursor"))
PYPROJECT = "/pyproject.toml"
# Variables that move a client's folder.
CLIENT_FOLDERS = {"CLAUDE_CONFIG_DIR": ".claude/", "CODEX_HOME": ".codex/"}


def is_guarded(access: Access, workspace: Workspace) -> bool:
    if access.remote:
        return False
    spellings = {access.path, access.real}
    if any(f"/{path}".lower().endswith(_ENDINGS) for path in spellings):
        return True
    known = _known_paths(workspace)
    if access.real.startswith(tuple(f"{path}/" for path in known)):
        return True
    reached = {path for path in spellings if path in known or path.endswith(PYPROJECT)}
    if access.glob or access.recursive:  # these reach only what is there
        covered = (
            path for path in known if access.may_be(path) or (access.recursive and within(path, access.real))
        )
        reached.update(filter(os.path.lexists, covered))
    return any(_changes_config(path, access) for path in reached)


def _changes_config(path: str, access: Access) -> bool:
    if not path.endswith(PYPROJECT):
        return True
    from .pyproject import touches_our_table

    return touches_our_table(path, access)


def _known_paths(workspace: Workspace) -> list[str]:
    if workspace.guarded:
        return workspace.guarded
    paths = [*workspace.event.config_paths, data_dir()]
    for base in (workspace.project, workspace.home):
        paths += [os.path.join(base, name) for name in GUARDED_ANYWHERE if name.startswith(".")]
    for variable, folder in CLIENT_FOLDERS.items():
        if moved := os.environ.get(variable):
            paths += [
                os.path.join(moved, name[len(folder) :])
                for name in GUARDED_ANYWHERE
                if name.startswith(folder)
            ]
    workspace.guarded = with_real(paths)
    return workspace.guarded

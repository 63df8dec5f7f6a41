"""Which paths hold tenterhook's own config, plugins and state, or a client's hook settings."""

from __future__ import annotations

import os

from tenterhook import data_dir

from .workspace import Place, Workspace, with_real, within

# In any folder: a new one is found by the next session that starts there.
GUARDED_ANYWHERE = (
    "tenterhook.toml",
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
# Variables that move a client's folder.
CLIENT_FOLDERS = {"CLAUDE_CONFIG_DIR": ".claude/", "CODEX_HOME": ".codex/"}


def is_guarded(place: Place, workspace: Workspace, recursive: bool, change: tuple[str, ...]) -> bool:
    if place.remote:
        return False
    if any(f"/{path}".lower().endswith(_ENDINGS) for path in place.spellings):
        return True
    pyprojects = [path for path in place.spellings if os.path.basename(path) == "pyproject.toml"]
    for path in _known_paths(workspace):
        hit = place.may_be(path) or (recursive and within(path, place.real))
        # A wildcard or a folder reaches only what is there.
        hit = hit and (path in place.spellings or os.path.lexists(path))
        if os.path.basename(path) == "pyproject.toml":
            pyprojects += [path] if hit else []
        elif hit or within(place.real, path):
            return True
    if not pyprojects:
        return False
    from .pyproject import touches_our_table

    return any(touches_our_table(path, change) for path in set(pyprojects))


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

"""Which calls `approve_read_only` spares the client's own prompt."""

from __future__ import annotations

import os

from tenterhook.shell import Access, Script

from .workspace import Workspace, within


def needs_no_prompt(script: Script, workspace: Workspace) -> bool:
    return script.read_only and not any(_may_show_secrets(access, workspace) for access in script.accesses)


def _may_show_secrets(access: Access, workspace: Workspace) -> bool:
    """The `secret` rule sees only the paths that are named, so these are left to the client."""
    if access.remote or (workspace.holds(access) and not access.glob and workspace.project != workspace.home):
        return False
    for path in map(os.path.realpath, access.paths()):
        if path.startswith("/proc/"):
            return True
        for home in workspace.homes:
            hidden = path.startswith(f"{home}/.") and not within(path, os.path.realpath(workspace.project))
            if hidden or (access.recursive and within(home, path)):
                return True
    return False

"""Which paths are secrets. Names are compared in lower case, as some disks ignore case."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

from tenterhook.shell import Access

from .workspace import Workspace, within

SUFFIXES = (".pem", ".key")
ENV_TEMPLATES = (".example", ".sample", ".template")
# What a wildcard such as `.env*` or `.en?` is tried against.
ENV_NAMES = (".env", ".env.local")
# With their folders, which are copied or searched whole.
AT_HOME = (".ssh", ".aws", ".aws/credentials", ".kube", ".kube/config", ".netrc", ".npmrc", ".pypirc")
READABLE_IN_SSH = ("config", "known_hosts")


def is_secret(access: Access, workspace: Workspace) -> bool:
    reading = access.action == "read"
    if any(is_secret_path(path, workspace, reading) for path in {access.path, access.real}):
        return True
    return access.glob and _may_find_a_secret(access, workspace)


def is_secret_path(path: str, workspace: Workspace, reading: bool = False) -> bool:
    """Looks at the text alone, since checkpoints ask about every file of a workspace."""
    path = path.lower()
    name = os.path.basename(path)
    if _has_secret_name(name) or workspace.is_named_secret(path):
        return True
    if "/." not in path:
        return False
    homes = [home.lower() for home in workspace.homes] + _another_home(path)
    if any(within(path, f"{home}/.ssh") for home in homes):
        return not (reading and (name.endswith(".pub") or name in READABLE_IN_SSH))
    return any(path == os.path.join(home, secret) for home in homes for secret in AT_HOME)


def _another_home(path: str) -> list[str]:
    """Someone else's, or the folder in which ssh starts."""
    folder = path.partition("/.")[0]
    is_home = folder in ("/root", ".") or os.path.dirname(folder).lower() in ("/home", "/users")
    return [folder] if is_home else []


def _has_secret_name(name: str) -> bool:
    if name == ".env" or name.endswith(SUFFIXES):
        return True
    return name.startswith(".env.") and not name.endswith(ENV_TEMPLATES)


def _may_find_a_secret(access: Access, workspace: Workspace) -> bool:
    name = os.path.basename(access.path).lower()
    # `*.env` also means `.env` to find and grep, which match leading dots.
    if any((name[:1] == "." and fnmatchcase(env, name)) or name.strip("*") == env for env in ENV_NAMES):
        return True
    homes = workspace.homes + _another_home(access.path)
    at_home = [
        os.path.join(home, secret)
        for home in homes
        for secret in AT_HOME
        if "/." in access.path + access.real
    ]
    return any(map(access.may_be, at_home + workspace.named_secrets))

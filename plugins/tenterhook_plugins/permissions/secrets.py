"""Which paths are secrets."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

from tenterhook.shell._values import REMOTE_START

from .workspace import Place, Workspace, glob_matches, within

SUFFIXES = (".pem", ".key")
ENV_TEMPLATES = (".example", ".sample", ".template")
# What a wildcard such as `.env*` or `.en?` is tried against.
ENV_NAMES = (".env", ".env.local")
# With their folders, which are copied or searched whole.
AT_HOME = (".ssh", ".aws", ".aws/credentials", ".kube", ".kube/config", ".netrc", ".npmrc", ".pypirc")
READABLE_IN_SSH = ("config", "known_hosts")


def is_secret(place: Place, workspace: Workspace, reading: bool) -> bool:
    homes = workspace.homes + _another_home(place)
    for path in place.spellings:
        name = os.path.basename(path).lower()
        if _has_secret_name(name, place.glob) or _is_configured(path, place, workspace):
            return True
        if any(within(path, f"{home}/.ssh") for home in homes):
            return not (reading and (name.endswith(".pub") or name in READABLE_IN_SSH))
    return "/." in place.path + place.real and any(
        place.may_be(os.path.join(home, secret)) for home in homes for secret in AT_HOME
    )


def _another_home(place: Place) -> list[str]:
    """Someone else's, or the folder in which ssh starts."""
    folder = place.path.partition("/.")[0]
    is_home = folder == "/root" or os.path.dirname(folder) in ("/home", "/Users") or folder == REMOTE_START
    return [folder] if is_home else []


def _has_secret_name(name: str, glob: bool) -> bool:
    if name == ".env" or name.endswith(SUFFIXES):
        return True
    if name.startswith(".env."):
        return not name.endswith(ENV_TEMPLATES)
    # `*.env` also means `.env` to find and grep, which match leading dots.
    return glob and any(glob_matches(name, env) or name.strip("*") == env for env in ENV_NAMES)


def _is_configured(path: str, place: Place, workspace: Workspace) -> bool:
    """A bare name matches in any folder. Either kind of entry covers all below it."""
    for secret in workspace.more_secrets:
        if "/" in secret.rstrip("/"):
            patterns = workspace.with_real([workspace.locate(secret)])
        else:
            patterns = ["*/" + secret.rstrip("/")]
        for pattern in patterns:
            if fnmatchcase(path, pattern) or fnmatchcase(path, pattern + "/*") or place.may_be(pattern):
                return True
    return False

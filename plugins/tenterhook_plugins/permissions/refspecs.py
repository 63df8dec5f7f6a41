"""Which branches a push would change."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from tenterhook.shell import Command

from .branches import UNKNOWN, Checkout


def pushed_to(command: Command, checkout: Checkout) -> list[str]:
    """The branches that a `git push` changes. A tag keeps its `refs/tags/`."""
    config = checkout.config_for(command)
    settings = dict(config)
    remote, *refspecs = command.operands[1:] or ("",)
    if command.has("--all", "--branches", "--mirror"):
        refspecs = [":"]
    elif not refspecs and not command.has("--tags"):
        if checkout.resolve(remote) == UNKNOWN:
            return [UNKNOWN]
        branch = f"branch.{checkout.branch}"
        keys = (f"{branch}.pushremote", "remote.pushdefault", f"{branch}.remote")
        remote = remote or next((settings[key] for key in keys if key in settings), "origin")
        refspecs = [value for key, value in config if key == f"remote.{remote}.push"]
        refspecs = refspecs or [":" if settings.get("push.default") == "matching" else "HEAD"]
    return [
        name for refspec in refspecs for name in _destinations(refspec.removeprefix("+"), checkout, settings)
    ]


def _destinations(refspec: str, checkout: Checkout, settings: dict[str, str]) -> list[str]:
    if refspec == ":":
        return checkout.local_branches
    source, colon, destination = refspec.rpartition(":")
    name = checkout.resolve(re.sub(r"^(refs/)?heads/", "", destination))
    if "*" in name:
        wanted = re.sub(r"^(refs/)?heads/", "", source or name)
        return [name, *(branch for branch in checkout.local_branches if fnmatchcase(branch, wanted))]
    if colon:
        return [name]
    if f"refs/tags/{name}" in checkout.refs and f"refs/heads/{name}" not in checkout.refs:
        return [f"refs/tags/{name}"]
    if settings.get("push.default") in ("upstream", "tracking"):
        name = settings.get(f"branch.{name}.merge", name).removeprefix("refs/heads/")
    return [name]

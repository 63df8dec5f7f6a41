"""Which branches a push would change."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from tenterhook.shell import Command

from .branches import UNKNOWN, Checkout, resolve


def pushed_to(command: Command, checkout: Checkout, current: str) -> list[str]:
    """List the branches that a `git push` on the current branch changes. A tag keeps its `refs/tags/`."""
    config = checkout.config_for(command)
    settings = dict(config)
    remote, *refspecs = command.operands[1:] or ("",)
    if command.has("--all", "--branches", "--mirror"):
        refspecs = [":"]
    elif not refspecs and not command.has("--tags"):
        if resolve(remote, current) == UNKNOWN:
            return [UNKNOWN]
        branch = f"branch.{current}"
        keys = (f"{branch}.pushremote", "remote.pushdefault", f"{branch}.remote")
        remote = remote or next((settings[key] for key in keys if key in settings), "origin")
        refspecs = [value for key, value in config if key == f"remote.{remote}.push"]
        refspecs = refspecs or [":" if settings.get("push.default") == "matching" else "HEAD"]
    refspecs = [refspec.removeprefix("+") for refspec in refspecs]
    return [name for refspec in refspecs for name in _destinations(refspec, checkout, current, settings)]


def _destinations(refspec: str, checkout: Checkout, current: str, settings: dict[str, str]) -> list[str]:
    if refspec == ":":
        return [*checkout.local_branches, current]
    source, colon, destination = refspec.rpartition(":")
    name = resolve(re.sub(r"^(refs/)?heads/", "", destination), current)
    if "*" in name:
        wanted = re.sub(r"^(refs/)?heads/", "", source or name)
        local = [*checkout.local_branches, current]
        return [name, *(branch for branch in local if fnmatchcase(branch, wanted))]
    if colon:
        return [name]
    if f"refs/tags/{name}" in checkout.refs and f"refs/heads/{name}" not in checkout.refs:
        return [f"refs/tags/{name}"]
    if settings.get("push.default") in ("upstream", "tracking"):
        name = settings.get(f"branch.{name}.merge", name).removeprefix("refs/heads/")
    return [name]

"""Spells the commands that add packages to tenterhook's environment, whichever installer made it."""

import json
import os
import shlex
import sys
from typing import Any, Literal

from importlib_metadata import distribution


def install_command(extra: str) -> str:
    """Return the shell command that adds an extra's libraries to the environment that tenterhook is in.

    It names the libraries themselves, since an installer would look for tenterhook on PyPI, where it is not.
    """
    requirements = (each.partition(";") for each in distribution("tenterhook").requires or ())
    libraries = [library.strip() for library, _, marker in requirements if f'extra == "{extra}"' in marker]
    if not libraries:
        raise ValueError(f"tenterhook has no extra named {extra!r}.")
    return shlex.join([*installer_command("install"), *libraries])


def installer_command(verb: Literal["install", "uninstall"]) -> list[str]:
    """Return the start of a command that changes the packages in tenterhook's environment."""
    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        return ["pipx", "inject" if verb == "install" else "uninject", os.path.basename(sys.prefix)]
    installer = distribution("tenterhook").read_text("INSTALLER") or ""
    if installer.strip() == "uv":  # its environments have no pip
        return ["uv", "pip", verb, "--python", sys.executable]
    return [sys.executable, "-m", "pip", verb, *(["--yes"] if verb == "uninstall" else [])]


def origin_of(package: str) -> dict[str, Any]:
    """Return the installer's record of the URL that a package came from. One from an index has none."""
    return dict(json.loads(distribution(package).read_text("direct_url.json") or "{}"))

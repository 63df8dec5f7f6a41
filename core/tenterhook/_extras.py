"""Tells a person how to add the libraries of one of our extras."""

import os
import shlex
import sys

from importlib_metadata import distribution


def install_command(extra: str) -> str:
    """Return the shell command that adds an extra's libraries to the environment that tenterhook is in.

    It names the libraries themselves, since an installer would look for tenterhook on PyPI, where it is not.
    """
    ours = distribution("tenterhook")
    requirements = (each.partition(";") for each in ours.requires or ())
    libraries = [library.strip() for library, _, marker in requirements if f'extra == "{extra}"' in marker]
    if not libraries:
        raise ValueError(f"tenterhook has no extra named {extra!r}.")
    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        installer = ["pipx", "inject", os.path.basename(sys.prefix)]
    elif (ours.read_text("INSTALLER") or "").strip() == "uv":  # its environments have no pip
        installer = ["uv", "pip", "install", "--python", sys.executable]
    else:
        installer = [sys.executable, "-m", "pip", "install"]
    return shlex.join([*installer, *libraries])

"""Where Codex looks for a project's .codex folders."""

import os

from tenterhook.files import find_checkout

from .._project import project_folders


def project_layers() -> list[str]:
    """The folders that have a .codex, from here up to the top of the checkout."""
    return [folder for folder in project_folders() if os.path.isdir(os.path.join(folder, ".codex"))]


def in_main_checkout(path: str) -> str:
    """A linked worktree's path as it is in the main checkout. Any other stays as it is."""
    checkout = find_checkout(".")
    if checkout is None or not checkout.linked or checkout.main_root == checkout.common_dir:
        return path
    return os.path.normpath(os.path.join(checkout.main_root, os.path.relpath(path, checkout.root)))

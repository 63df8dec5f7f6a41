"""Where Codex looks for a project's .codex folders."""

import os

from .._project import project_root


def project_layers() -> list[str]:
    """The folders that have a .codex, from here up to the top of the checkout."""
    root, folders = project_root(), [os.getcwd()]
    while folders[-1] != root:
        folders.append(os.path.dirname(folders[-1]))
    return [folder for folder in folders if os.path.isdir(os.path.join(folder, ".codex"))]


def in_main_checkout(path: str) -> str:
    """A linked worktree's path as it is in the main checkout. Any other stays as it is."""
    root = project_root()
    if not os.path.isfile(pointer := os.path.join(root, ".git")):
        return path
    with open(pointer, "rb") as file:
        git_dir = os.path.join(root, os.fsdecode(file.readline()).strip().removeprefix("gitdir: "))
    main, found, _ = os.path.normpath(git_dir).rpartition("/.git/worktrees/")
    is_listed = found and os.path.isdir(git_dir)
    return os.path.normpath(os.path.join(main, os.path.relpath(path, root))) if is_listed else path

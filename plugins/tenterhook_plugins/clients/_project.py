"""For clients that read a project's settings at the top of its repository."""

import os

from tenterhook.files import canonical, find_checkout


def project_root() -> str:
    """Return the top of the checkout, wherever below it a session starts. Without one, this folder."""
    return project_folders()[-1]


def project_folders() -> list[str]:
    """List the folders from here up to the top of the checkout."""
    folders, checkout = [canonical(".")], find_checkout(".")
    while checkout and folders[-1] != checkout.root:
        folders.append(os.path.dirname(folders[-1]))
    return folders

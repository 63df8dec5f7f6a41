"""For clients that read a project's settings at the top of its repository."""

import os


def project_root() -> str:
    """The nearest folder with a `.git`, wherever below it a session starts. Without one, this folder."""
    folder = os.getcwd()
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return os.getcwd()
    return folder

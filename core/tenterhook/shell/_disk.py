"""What the paths of one call need to know of the disk."""

from __future__ import annotations

import os

from tenterhook.shell._globs import Glob, Listing


class Disk:
    def __init__(self, project_dir: str) -> None:
        self.listing = Listing()
        self._project_dir = project_dir
        self._folders: dict[str, str] = {}
        self._globs: dict[str, Glob] = {}

    def glob(self, text: str) -> Glob:
        if text not in self._globs:
            self._globs[text] = Glob(text, self._project_dir)
        return self._globs[text]

    def resolve(self, path: str, follow_last: bool) -> str:
        """As `os.path.realpath`, except that a symlink at the very end may be left alone."""
        parent, name = os.path.split(path)
        return _step(self._real_folder(parent), name, follow_last)

    def _real_folder(self, folder: str) -> str:
        below = []
        while folder not in self._folders and folder.strip("/"):
            below.append(folder)
            folder = os.path.dirname(folder)
        real = self._folders.get(folder, "/")
        for path in reversed(below):
            real = self._folders[path] = _step(real, os.path.basename(path), follow=True)
        return real


def _step(real_folder: str, name: str, follow: bool) -> str:
    path = os.path.normpath(os.path.join(real_folder, name))
    return os.path.realpath(path) if follow and os.path.islink(path) else path

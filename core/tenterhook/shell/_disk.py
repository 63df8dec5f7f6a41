"""What the paths of one call need to know of the disk."""

from __future__ import annotations

import os
from typing import Any

from tenterhook.files import canonical
from tenterhook.shell._globs import Glob, Listing, Project


class Disk:
    def __init__(self, project_dir: str) -> None:
        self.listing = Listing()
        self._names: dict[str, Any] = {}
        self._project = Project(project_dir)
        self._globs: dict[str, Glob] = {}

    def glob(self, text: str) -> Glob:
        if text not in self._globs:
            self._globs[text] = Glob(text, self._project)
        return self._globs[text]

    def resolve(self, path: str, follow_last: bool) -> str:
        """Return the canonical path, except that a symlink at the very end may be left alone."""
        if not follow_last:
            parent, name = os.path.split(path)
            if name and os.path.islink(link := os.path.join(canonical(parent, self._names), name)):
                return link
        return canonical(path, self._names)

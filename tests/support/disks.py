"""Makes a folder behave as a Mac's disk does, for the calls that look at paths."""

import os
import unicodedata


def ignore_spelling(monkeypatch, top, *, case=True):
    """Below `top`, names that differ in Unicode form, or in case, reach one file. Returns what is listed."""
    top, listdir, listed = str(top), os.listdir, []

    def key(name):
        return unicodedata.normalize("NFD", name.lower() if case else name)

    def stored(path):
        if not isinstance(path, str | os.PathLike) or not str(path).startswith(f"{top}/"):
            return path
        found = top
        for name in str(path).removeprefix(f"{top}/").split("/"):
            try:
                names = listdir(found)
            except OSError:
                names = []
            found += "/" + next((each for each in names if key(each) == key(name)), name)
        return found

    def translating(function):
        def call(path=".", *arguments, **options):
            if function is listdir:
                listed.append(str(path))
            return function(stored(path), *arguments, **options)

        return call

    for name in ("stat", "lstat", "listdir", "scandir", "readlink"):
        monkeypatch.setattr(os, name, translating(getattr(os, name)))
    return listed

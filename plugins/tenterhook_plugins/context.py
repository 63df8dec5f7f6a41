"""Tells the model, with each prompt, where it is working."""

import os
import re
from collections.abc import Sequence

from tenterhook import UserPromptSubmit, hookimpl
from tenterhook.files import find_checkout
from tenterhook.hosts import traits_of

MAX_FILE_CHARACTERS = 50_000


class Context:
    """Adds the working directory, the git branch and the text of `files` to each prompt."""

    def __init__(self, files: Sequence[str] = ()) -> None:
        self.files = files

    @hookimpl
    def user_prompt_submit(self, event: UserPromptSubmit) -> None:
        if not event.has_folder:
            return
        if not traits_of(event.host).describes_project:
            event.notify(f"working in {event.cwd}")
        event.add_context(f"Working directory: {event.cwd}")
        if branch := _git_branch(event.cwd):
            event.add_context(f"Git branch: {branch}")
        for name in self.files:
            # Missing context is worth a notice, but an exception here would reject the prompt.
            try:
                text = _read(os.path.join(event.project_dir, os.path.expanduser(name)))
            except (OSError, ValueError) as error:
                event.notify(f"left out {name}: {error}")
            else:
                event.add_context(f"Contents of {name}:\n{text}")


def _read(path: str) -> str:
    if not os.path.isfile(path):
        raise ValueError(f"{path} is not a file")
    with open(path, encoding="utf-8-sig") as file:
        text = file.read(MAX_FILE_CHARACTERS + 1)
    if len(text) > MAX_FILE_CHARACTERS:
        raise ValueError(f"it has over {MAX_FILE_CHARACTERS:,} characters")
    return text


def _git_branch(folder: str) -> str | None:
    checkout = find_checkout(folder)
    try:
        head = _read(f"{checkout.git_dir}/HEAD").strip() if checkout else ""
    except (OSError, ValueError):
        return None
    if re.fullmatch("[0-9a-f]{40,64}", head):
        return f"none, detached at {head[:12]}"
    # With reftable refs, HEAD is a stub that names the branch ".invalid". No real one starts with a dot.
    branch = re.fullmatch(r"ref: refs/heads/([^.].*)", head)
    return branch[1] if branch else None

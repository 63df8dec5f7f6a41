"""Masks secrets in tool output, and keeps the placeholders from being written back over them."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from tenterhook import Event, PostToolUse, PostToolUseFailure, PreToolUse, UserPromptSubmit, hookimpl
from tenterhook_plugins._masking import compile_patterns, find_secrets, mask, placeholders

# Other people's tools are known only by their names.
_WRITING_TOOL = "write|edit|patch|replace|insert|append|create|update|save|upload|push|put_|set_"
_NO_FILE = ("TodoWrite", "TaskCreate", "TaskUpdate", "write_todos", "update_plan")
_HARMLESS_PROGRAMS = ("cat", "cd", "echo", "grep", "head", "ls", "printf", "rg", "tail", "true", "wc")
_MAX_FILE_BYTES = 50_000_000


class Redact:
    """Replaces tokens, private keys and passwords with `[REDACTED:kind]`.

    Args:
        patterns: More regexes to mask. Where one has a group named `secret`, only that is masked.
        prompts: Mask the person's prompts too.
    """

    tenterhook_adds_up = ("patterns",)

    def __init__(self, patterns: list[str] | None = None, prompts: bool = False) -> None:
        if isinstance(patterns, str):
            raise ValueError("patterns must be a list of regexes")
        self._patterns = compile_patterns(patterns or ())
        if prompts:  # only then, since hosts treat prompts differently once a plugin may rewrite them

            @hookimpl(tryfirst=True)
            def rewrite_prompt(event: UserPromptSubmit) -> str | None:
                return self._masked(event, event.prompt, "the prompt")

            self.rewrite_prompt = rewrite_prompt

    @hookimpl(tryfirst=True)  # before a trimmer can cut a secret in two
    def rewrite_output(self, event: PostToolUse | PostToolUseFailure) -> str | None:
        return self._masked(event, event.output, f"{event.tool_name}'s output")

    @hookimpl
    def pre_tool_use(self, event: PreToolUse) -> str | None:
        written = Counter(_placeholders_in(event.tool_input))
        if not written or not _writes(event):
            return None
        if new := written - _already_there(event):
            return (
                f"{next(iter(new))} is a placeholder for a secret that was hidden from you, and this call "
                "could write it in the secret's place. Edit only the text around it, or ask the user to make "
                "the change."
            )
        return None

    @hookimpl(optionalhook=True)
    def secret_patterns(self) -> list[str]:
        """Give the audit log our patterns, since what the model may not see does not belong there."""
        return [pattern.pattern for pattern in self._patterns]

    @hookimpl(optionalhook=True)
    def mask_check_output(self, text: str) -> str:
        """Mask what a check printed. A check is no tool, so `rewrite_output` does not see it."""
        return mask(text, find_secrets(text, self._patterns))

    def _masked(self, event: Event, text: str, place: str) -> str | None:
        if not (secrets := find_secrets(text, self._patterns)):
            return None
        kinds = ", ".join(dict.fromkeys(kind for _, _, kind in secrets))
        event.notify(f"secrets in {place}: {kinds}")
        return mask(text, secrets)


def _placeholders_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from (match[0] for match in placeholders(value))
    elif isinstance(value, list):
        for item in value:
            yield from _placeholders_in(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in ("old_string", "oldText", "description"):  # these are not written
                yield from _placeholders_in(item)


def _writes(event: PreToolUse) -> bool:
    if event.tool_name != "Bash":
        return event.tool_name not in _NO_FILE and bool(re.search(_WRITING_TOOL, event.tool_name.lower()))
    script = event.script
    return (
        bool(script.problems)
        or any(access.action != "read" for access in script.accesses)
        or any(
            command.program not in _HARMLESS_PROGRAMS and not command.matches("git grep *", strict=True)
            for command in script.commands(wrappers=True)
        )
    )


def _already_there(event: PreToolUse) -> Counter[str]:
    """Count the placeholders that the file has of its own, as a test or a manual may."""
    name = event.tool_input.get("file_path") or event.tool_input.get("path")
    path = os.path.join(event.cwd, os.path.expanduser(name)) if isinstance(name, str) else ""
    if not os.path.isfile(path) or not os.access(path, os.R_OK) or os.path.getsize(path) > _MAX_FILE_BYTES:
        return Counter()
    with open(path, encoding="utf-8", errors="replace") as file:
        return Counter(_placeholders_in(file.read()))

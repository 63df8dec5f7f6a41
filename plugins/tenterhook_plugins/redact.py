"""Masks secrets in tool output, and keeps the placeholders from being written back over them."""

import os
from collections import Counter, deque
from functools import partial

from tenterhook import (
    Event,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    ToolEvent,
    UserPromptSubmit,
    hookimpl,
)
from tenterhook_plugins._inputs import texts_in
from tenterhook_plugins._masking import (
    KnownValues,
    Secret,
    compile_patterns,
    find_secrets,
    known_values,
    mask,
    placeholders,
)
from tenterhook_plugins._masking.variables import is_secret_file
from tenterhook_plugins._names import word_set, words_of

# Other people's tools are known only by the words in their names.
_READING_WORDS = word_set("read get list search find grep glob view show describe fetch lookup")
_WRITING_WORDS = word_set(
    "write edit patch replace insert append create update save upload push put set send post run execute"
)
# These hold only notes, or words for the person or a subagent.
_TALKING_TOOLS = word_set(
    """TodoWrite TaskCreate TaskUpdate write_todos update_plan ExitPlanMode AskUserQuestion Agent Task
    SendMessage"""
)
_HARMLESS_PROGRAMS = ("cat", "cd", "echo", "grep", "head", "ls", "printf", "rg", "tail", "true", "wc")
_MAX_FILE_BYTES = 50_000_000
_MAX_INPUTS, _MAX_INPUT_LENGTH = 200, 50_000  # how much of the model's own text is remembered


class Redact:
    """Replaces the project's secret values, tokens, private keys and passwords with `[REDACTED:NAME]`.

    Args:
        patterns: More regexes to mask. Where one has a group named `secret`, only that is masked.
        prompts: Mask the person's prompts too.
    """

    tenterhook_adds_up = ("patterns",)

    def __init__(self, patterns: list[str] | None = None, prompts: bool = False) -> None:
        if isinstance(patterns, str):
            raise ValueError("patterns must be a list of regexes")
        self._patterns = compile_patterns(patterns or ())
        self._inputs: deque[tuple[str, str]] = deque(maxlen=_MAX_INPUTS)  # each with its session
        self._started: set[str] = set()  # the projects whose first commit is settled
        self._reported: set[str] = set()  # the folders that the person knows to be too large
        if prompts:  # only then, since hosts treat prompts differently once a plugin may rewrite them

            @hookimpl(tryfirst=True)
            def rewrite_prompt(event: UserPromptSubmit) -> str | None:
                secrets = self._find(event, event.prompt, self._known(event))
                return _masked(event, event.prompt, secrets, "the prompt")

            self.rewrite_prompt = rewrite_prompt

    @hookimpl(tryfirst=True)  # before a trimmer can cut a secret in two
    def rewrite_output(self, event: PostToolUse | PostToolUseFailure) -> str | None:
        known = self._known(event)
        for path in (*event.reads(), *event.writes()):  # it may lie where we do not look
            if is_secret_file(os.path.basename(path)):
                known.read_file(path)
        for folder in filter(os.path.isdir, event.reads()):
            known.read_folder(folder)
        for folder in sorted(set(known.too_large) - self._reported):
            self._reported.add(folder)
            event.notify(
                f"{folder} is too large to search for all its secret files, so some may not be masked"
            )
        secrets = self._find(event, event.output, known)
        self._inputs.append((event.session_id, _models_input(event)))
        _report(event, secrets)
        return _masked(event, event.output, secrets, f"{event.tool_name}'s output")

    @hookimpl
    def pre_tool_use(self, event: PreToolUse) -> str | None:
        known = self._known(event)  # before the call can change a secret file, or commit
        _report(event, find_secrets(_all_text(event.tool_input), self._patterns, known))
        written = _placeholders_in(event.tool_input)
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

    @hookimpl
    def mask_text(self, event: Event, text: str) -> str:
        return mask(text, self._find(event, text, known_values(event.project_dir)))

    def _find(self, event: Event, text: str, known: KnownValues) -> list[Secret]:
        return find_secrets(text, self._patterns, known, partial(self._harmless, event, known))

    def _known(self, event: Event) -> KnownValues:
        known = known_values(event.project_dir, event.checkout)
        if event.project_dir not in self._started and (head := known.head()):
            with event.state() as state:  # so that a later commit unmasks nothing, even in a new worker
                known.start_at(state.setdefault("commit", head))
        self._started.add(event.project_dir)
        return known

    def _harmless(self, event: Event, known: KnownValues, guesses: set[str]) -> set[str]:
        """Return the guesses that the model wrote itself, or that a tracked file holds."""
        inputs = [text for session, text in self._inputs.copy() if session == event.session_id]
        written = "\n".join([*inputs, _models_input(event)])
        own = {guess for guess in guesses if guess in written}
        return own | known.in_tracked_files(guesses - own)


def _all_text(tool_input: object) -> str:
    return "\n".join(text for _, text in texts_in(tool_input))


def _models_input(event: Event) -> str:
    return _all_text(getattr(event, "original_input", {}))[:_MAX_INPUT_LENGTH]


def _report(event: ToolEvent, secrets: list[Secret]) -> None:
    for name in dict.fromkeys(secret.name for secret in secrets if secret.kind != "guess"):
        event.report_secret(name)


def _masked(event: Event, text: str, secrets: list[Secret], place: str) -> str | None:
    if not secrets:
        return None
    verb = "masked" if getattr(event, "replaceable", True) else "could not mask"
    event.notify(f"{verb} secrets in {place}: {', '.join(dict.fromkeys(secret.name for secret in secrets))}")
    return mask(text, secrets)


def _placeholders_in(value: object) -> Counter[str]:
    """Count the placeholders that a tool's input would write."""
    is_command = isinstance(value, dict) and "command" in value
    texts = texts_in(value, ("description",) if is_command else ("old_string", "oldText"))
    return Counter(match[0] for _, text in texts for match in placeholders(text))


def _writes(event: PreToolUse) -> bool:
    """Say whether a call may do more than read."""
    if event.tool_name != "Bash":
        words = set(words_of(event.tool_name.rpartition("__")[2]))
        only_reads = words & _READING_WORDS and not words & _WRITING_WORDS
        return not (only_reads or event.tool_name in _TALKING_TOOLS)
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
        return _placeholders_in(file.read())

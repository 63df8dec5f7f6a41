"""Compares the saved versions of files line by line, and keeps their secrets out of the result."""

import io
import os
import re
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import Match, SequenceMatcher
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any, NamedTuple

from tenterhook import Hooks, PreToolUse, SessionStart, TenterhookError
from tenterhook.files import (
    PYPROJECT,
    default_config_paths,
    file_text,
    read_text,
    system_config_paths,
    user_config_path,
)
from tenterhook_plugins._masking import Secret, compile_patterns, find_secrets, known_values, mask
from tenterhook_plugins.permissions import Permissions

from .location import LOCK_SECONDS
from .store import Change, DamagedError, Timeline, Version, blob_id
from .walk import parents_of

MAX_TEXT_BYTES = 1_000_000
MAX_LINE_PAIRS = 25_000_000  # matching lines is quadratic at worst, so a larger rewrite is shown whole
MIN_SECRET_LENGTH = 6  # a shorter one is masked only where it is recognised
CONTEXT_LINES = 3
HIDING_KEYS = r"\b(secrets|deny|ask|patterns)\b"
EMPTY = blob_id(b"")


class NotTextError(Exception):
    """A version cannot be shown as lines. The message says why."""


class FileChange(NamedTuple):
    """What happened to one file. It has several steps if somebody else changed it in between."""

    name: str
    steps: list[Change]
    moved_from: str = ""

    @property
    def old(self) -> Version:
        return self.steps[0].old

    @property
    def new(self) -> Version:
        return self.steps[-1].new

    @property
    def verb(self) -> str:
        if self.moved_from:
            return "moved"
        return "created" if self.old.is_absent else "deleted" if self.new.is_absent else "changed"


def file_changes(changes: Mapping[str, list[Change]]) -> list[FileChange]:
    """Join each deleted file with a created one of the same content or, failing that, the same base name."""
    files = {name: FileChange(name, steps) for name, steps in changes.items()}
    keys: list[Callable[[str, str], object]] = [  # the surest first
        lambda name, ref: (os.path.basename(name), ref),
        lambda name, ref: ref,
        lambda name, ref: os.path.basename(name),
    ]
    for key in keys:
        deleted = defaultdict(list)
        for file in files.values():
            if file.verb == "deleted" and file.old.is_held and len(file.steps) == 1:
                deleted[key(file.name, file.old.ref)].append(file)
        for file in [each for each in files.values() if each.verb == "created" and each.new.is_held]:
            if sources := deleted[key(file.name, file.steps[0].new.ref)]:
                source = files.pop(sources.pop().name)
                steps = [file.steps[0]._replace(old=source.old), *file.steps[1:]]
                files[file.name] = FileChange(file.name, steps, source.name)
    return list(files.values())


def folders_above(files: Iterable[FileChange]) -> set[str]:
    """Collect the folders whose coming or going the files in them already show."""
    return {parent for file in files for name in (file.name, file.moved_from) for parent in parents_of(name)}


def text_of(timeline: Timeline, name: str, version: Version) -> str:
    """Return a version's text. For one that nobody saw, that is the text on the disk."""
    if version.is_unheld:
        raise NotTextError(f"not saved: it {version.reason}")
    if version.is_unseen:
        path = os.path.join(timeline.root, name)
        if not os.path.isfile(path) or os.path.realpath(path) != path or not os.access(path, os.R_OK):
            raise NotTextError("what it left was not saved")
        with open(path, "rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    elif version.is_held:
        try:
            # The lock is held only this long, since a pager may wait for ever.
            with timeline.locked(LOCK_SECONDS):
                content = next(timeline.chunks(version.ref), b"")
        except DamagedError:
            raise NotTextError("its copy is damaged") from None
    else:
        return ""
    if b"\0" in content:
        raise NotTextError("binary")
    if len(content) > MAX_TEXT_BYTES:
        raise NotTextError("too large to compare")
    return content.decode(errors="backslashreplace") + ("\n" if version.is_link else "")


def count_lines(timeline: Timeline, file: FileChange) -> tuple[int, int]:
    """Count the lines that were added and removed."""
    total: Counter[str] = Counter()
    for step in file.steps:
        if step.new.is_unseen or (step.old.is_held and step.old.ref == step.new.ref):
            continue
        old, new = (_lines(text_of(timeline, file.name, version)) for version in (step.old, step.new))
        # Lines that only one version has cannot match, and without them there is seldom any work left.
        shared = set(old).intersection(new)
        old_rest, new_rest = ([line for line in lines if line in shared] for lines in (old, new))
        total.update(added=len(new) - len(new_rest), removed=len(old) - len(old_rest))
        for tag, old_from, old_to, new_from, new_to in _Matcher(old_rest, new_rest).get_opcodes():
            if tag != "equal":
                total.update(added=new_to - new_from, removed=old_to - old_from)
    return total["added"], total["removed"]


class Secrets:
    """Knows which files the gate would not let an agent read, and which text `redact` would mask.

    Config is read as plain data, for the settings that can only hide more. Only `patterns` needs trust,
    because a regex can run for ever.
    """

    def __init__(self, timeline: Timeline, warn: Callable[[str], object]) -> None:
        self._timeline = timeline
        self._gates = [Hooks([Permissions()])]
        self._patterns: list[re.Pattern[str]] = []
        self._values: set[str] = set()
        self._known = known_values(timeline.root)
        self.are_known = True
        for path in _config_files(timeline.root):
            try:
                plugins = _plugin_tables(path)
                gate = plugins.get("permissions", {})
                if settings := {key: gate[key] for key in ("secrets", "deny", "ask") if key in gate}:
                    self._gates.append(Hooks([Permissions(**settings)]))
                patterns = plugins.get("redact", {}).get("patterns", [])
                if patterns and not _is_trusted(path):
                    self.are_known = False
                    warn(f"No content is shown, as {path} has patterns that need `tenterhook trust`.")
                else:
                    self._patterns += compile_patterns(patterns)
            except (TenterhookError, ValueError, TypeError, AttributeError, RecursionError) as error:
                if (text := file_text(path)) is None or re.search(HIDING_KEYS, text):
                    self.are_known = False
                    warn(f"No content is shown, as {path} may name secrets and cannot be read: {error}")
        self._names_by_content = defaultdict(list)
        with timeline.locked(LOCK_SECONDS):
            for name, entry in timeline.manifest().items():
                self._names_by_content[entry.version.ref].append(name)
        self._verdicts: dict[str, bool] = {}

    def learn(self, files: list[FileChange]) -> None:
        """Note what the secret files hold, so that it is hidden wherever else it turns up."""
        for file in files:
            for name in filter(self._is_secret_name, {file.name, file.moved_from} - {""}):
                for version in (file.old, file.new):
                    self._names_by_content[version.ref].append(name)
                    with suppress(NotTextError):
                        text = text_of(self._timeline, name, version)
                        self._known.learn(os.path.basename(name), text)
                        self._values |= _values_in(text, find_secrets(text, self._patterns))

    def hides(self, file: FileChange) -> bool:
        """Say whether a file is a secret one, or a copy of one."""
        refs = {version.ref for step in file.steps for version in (step.old, step.new)} - {"", EMPTY}
        copies = {name for ref in refs for name in self._names_by_content[ref]}
        return any(map(self._is_secret_name, {file.name, file.moved_from, *copies} - {""}))

    def mask(self, texts: list[str]) -> list[str]:
        """Mask whole versions of a file. What is recognised in one is masked in the others too."""
        spans = [find_secrets(text, self._patterns, self._known) for text in texts]
        masked = list(map(mask, texts, spans))
        for value in sorted(self._values.union(*map(_values_in, texts, spans)), key=len, reverse=True):
            masked = [text.replace(value, "[REDACTED:secret]") for text in masked]
        return masked

    def _is_secret_name(self, name: str) -> bool:
        if name not in self._verdicts:
            root = self._timeline.root
            given = {"file_path": os.path.join(root, name)}
            self._verdicts[name] = any(
                gate.dispatch(PreToolUse(tool_name="Read", tool_input=given, cwd=root, dry_run=True)).blocked
                for gate in self._gates
            )
        return self._verdicts[name]


def patch_lines(timeline: Timeline, file: FileChange, secrets: Secrets) -> list[str]:
    """Return the hunks of a unified diff, with the secrets masked."""
    if not secrets.are_known:
        raise NotTextError("not shown")
    if secrets.hides(file):
        raise NotTextError("secret, so not shown")
    versions = [version for step in file.steps for version in (step.old, step.new)]
    if file.new.is_unseen:
        with timeline.locked(LOCK_SECONDS):
            later = timeline.changes(file.steps[-1].snapshot, name=file.name)
        versions[-1] = later[0].old if later else file.new
    texts = [text_of(timeline, file.name, version) for version in versions]
    masked = secrets.mask(texts)
    if all("\r\n" in text for text in texts if "\n" in text):  # otherwise the line ends are what changed
        masked = [text.replace("\r\n", "\n") for text in masked]
    lines: list[str] = []
    for at in range(0, len(texts), 2):
        # The real lines are compared, so that a changed secret shows as a changed line.
        old, new = map(_lines, texts[at : at + 2])
        shown_old, shown_new = (text.split("\n") for text in masked[at : at + 2])
        for hunk in _hunks(old, new, shown_old, shown_new):
            lines += hunk
    return lines


def _hunks(old: list[str], new: list[str], shown_old: list[str], shown_new: list[str]) -> Iterator[list[str]]:
    for group in _Matcher(old, new).get_grouped_opcodes(CONTEXT_LINES):
        (_, old_from, _, new_from, _), (_, _, old_to, _, new_to) = group[0], group[-1]
        hunk = [f"@@ -{_span(old_from, old_to)} +{_span(new_from, new_to)} @@"]
        for tag, old_from, old_to, new_from, new_to in group:
            hunk += _marked(" " if tag == "equal" else "-", old, shown_old, range(old_from, old_to))
            if tag != "equal":
                hunk += _marked("+", new, shown_new, range(new_from, new_to))
        yield hunk


def _span(start: int, stop: int) -> str:
    return f"{start + 1},{stop - start}" if stop > start else f"{start},0"


def _marked(sign: str, real: list[str], shown: list[str], numbers: range) -> Iterator[str]:
    for number in numbers:
        yield sign + shown[number]
        if not real[number].endswith("\n"):
            yield "\\ No newline at end of file"


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()


def shared_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """Count the items that two lists share at their start, and those of the rest at their end."""
    start = sum(takewhile(bool, map(eq, old, new)))
    return start, sum(takewhile(bool, map(eq, reversed(old[start:]), reversed(new[start:]))))


class _Matcher(SequenceMatcher[str]):
    """Matches only the lines between the ends that two versions share, and none if they are too many."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        start, tail = shared_ends(old, new)
        old_end, new_end = len(old) - tail, len(new) - tail
        self._blocks = [Match(0, 0, start)]
        if (old_end - start) * (new_end - start) <= MAX_LINE_PAIRS:
            middle = SequenceMatcher(None, old[start:old_end], new[start:new_end]).get_matching_blocks()
            self._blocks += (Match(start + a, start + b, size) for a, b, size in middle)
        self._blocks.append(Match(old_end, new_end, tail))

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks


def _values_in(text: str, spans: Iterable[Secret]) -> set[str]:
    lines = (line.strip() for span in spans for line in text[span.start : span.end].split("\n"))
    return {line for line in lines if len(line) >= MIN_SECRET_LENGTH}


def _config_files(root: str) -> list[str]:
    folders = [root, *map(str, (Path.cwd(), *Path.cwd().parents))]
    paths = [path for folder in folders for path in default_config_paths(folder)]
    return list(filter(os.path.isfile, dict.fromkeys([*paths, os.environ.get("TENTERHOOK_CONFIG", "")])))


def _is_trusted(config: str) -> bool:
    """Say whether a config file is the person's own, or lies in a folder that they trust."""
    if config in (*system_config_paths(), user_config_path(), os.environ.get("TENTERHOOK_CONFIG")):
        return True
    folder = os.path.dirname(config)
    return SessionStart(cwd=folder, project_dir=folder).trusted


def _plugin_tables(path: str) -> Any:
    text = read_text(path)
    if os.path.basename(path) != PYPROJECT:
        return tomllib.loads(text).get("plugins", {})
    tools = tomllib.loads(text).get("tool", {}) if "tenterhook" in text else {}
    return tools.get("tenterhook", {}).get("plugins", {})

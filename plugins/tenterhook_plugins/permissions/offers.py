"""Works out the narrowest `allow` entries for a question, and keeps the latest for `tenterhook allow`."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import takewhile
from pathlib import Path

from tenterhook import PreToolUse, TenterhookError, data_dir
from tenterhook.files import canonical, private_dir, read_json, write_atomically
from tenterhook.shell import Access, Command

from .entries import KEY_OF_TOOL, NEVER_ALLOWED, Lists
from .judge import is_given_input
from .rules import FIXED_RULES, LEVELS, RuleFinding
from .verdict import RETRY, Verdict
from .workspace import within

Entry = str | dict[str, str]
Lifts = Callable[[Lists, RuleFinding], bool]

WHERE = "under [plugins.permissions] in your config"
LIST_OF_RULE = {"deny": "deny", "ask": "ask", "protected-branch": "protected_branches"}
SETS_VARIABLES = ("export", "declare", "typeset", "source", "eval")
MAX_ENTRIES = 5
MAX_ENTRY_LENGTH = 500
MAX_PROJECTS_KEPT = 50
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Offer:
    """The entries that would end a question, or else the `obstacle`, which says why there are none."""

    entries: list[Entry]
    obstacle: str = ""
    wider_would_work: bool = True


class _NoEntryError(Exception):
    """Any entry would cover more than the finding. The message is a clause that says why."""


def make_offer(verdict: Verdict, event: PreToolUse, lifts: Lifts, mask: Callable[[str], str]) -> Offer:
    """Find entries that lift all of a verdict's findings, and cover no more than those."""
    for finding in verdict.findings:
        if finding.leaks or finding.rule in NEVER_ALLOWED:
            about = "spreads a secret's value" if finding.leaks else f"breaks the rule {finding.rule}"
            return Offer([], f"it {about}, which no entry can allow", wider_would_work=False)
    entries: dict[str, Entry] = {}
    try:
        for finding in verdict.findings:
            entry = _entry_for(finding, event)
            texts = [entry] if isinstance(entry, str) else entry.values()
            if len(as_toml(entry)) > MAX_ENTRY_LENGTH or not all(text.isprintable() for text in texts):
                raise _NoEntryError("it does not fit on one line")
            if any(mask(text) != text or "[REDACTED:" in text for text in texts):
                raise _NoEntryError("it holds a secret, which does not belong in config")
            if not lifts(Lists({"allow": [entry]}), finding):
                raise _NoEntryError("no entry can spell it exactly")
            entries[as_toml(entry)] = entry
            if len(entries) > MAX_ENTRIES:
                raise _NoEntryError(f"it would take more than {MAX_ENTRIES} entries")
    except _NoEntryError as error:
        return Offer([], str(error))
    return Offer(list(entries.values()))


def _entry_for(finding: RuleFinding, event: PreToolUse) -> Entry:
    tool, access, script = event.tool_name, finding.access, event.script
    if tool not in KEY_OF_TOOL:
        if event.tool_input or not re.fullmatch(r"mcp__[\w-]+__[\w.-]+|(?!mcp__)\w+", tool):
            raise _NoEntryError(f"an entry would cover every call of {tool}, whatever its arguments")
        return {"tool": tool}
    if tool != "Bash" and access is not None:
        if os.path.isdir(access.real) and not access.recursive:
            raise _NoEntryError("an entry for a folder would cover all that is in it")
        return {"tool": tool, **_path_condition(access)}
    commands = script.commands(wrappers=True)
    redirected = (each for each in script.commands() if access and access.source in each.source)
    command = finding.command or next(redirected, None)
    if command is None or command not in commands:
        raise _NoEntryError("it is not about one command of the call")
    pattern = _pattern(command)
    if access is not None and not access.remote:
        return {"command": pattern, **_path_condition(access)}
    _check_stands_alone(command, event)
    # As a string, one word would be a tool's name too.
    return pattern if " " in pattern and not pattern.startswith("mcp__") else {"command": pattern}


def _path_condition(access: Access) -> dict[str, str]:
    """Name an access's path from home or the root, so that it means the same in every project."""
    if access.glob or not access.known:
        raise _NoEntryError("its path has a wildcard or a variable, and could stand for other files")
    home = canonical(os.path.expanduser("~"))
    at_home = home != "/" and within(access.real, home)
    path = "~" + access.real.removeprefix(home) if at_home else f"/{access.real}"
    return {"reads" if access.action == "read" else "writes": re.sub(r"[*?[\\]", r"\\\g<0>", path)}


def _layers(command: Command) -> list[Command]:
    """List a command and the wrappers that belong in its pattern, outermost last."""
    layers = [command]
    while (wrapper := layers[-1].wrapper) and (layers[-1].remote or wrapper.source == layers[-1].source):
        layers.append(wrapper)
    return layers


def _pattern(command: Command) -> str:
    """Spell a command with its variables, its wrappers and its program's path."""
    outer = _layers(command)[-1]
    try:
        written = shlex.split(outer.source)
    except ValueError:
        raise _NoEntryError("no entry can spell it exactly") from None
    assignments = list(takewhile(lambda word: re.match(r"\w+=", word), written))
    program = "".join(written[len(assignments) :][:1])
    if os.path.basename(program) != outer.program or not (outer.understood and outer.cwd):
        raise _NoEntryError("part of it is known only when it runs")
    if "/" in program:
        program = os.path.normpath(os.path.join(outer.cwd, os.path.expanduser(program)))
    words = [*assignments, program, *outer.args]
    # To a pattern only `*` is special. A shell expands the others too, though not in a URL or a sentence.
    if any("*" in word or (re.search(r"[?[]", word) and not re.search(r"://|\s", word)) for word in words):
        raise _NoEntryError("it has a wildcard, so an entry would match other commands too")
    return shlex.join(words)


def _check_stands_alone(command: Command, event: PreToolUse) -> None:
    """Refuse a command whose effect depends on something that its words, and so its pattern, leave out."""
    script, layers = event.script, _layers(command)
    if any(is_given_input(layer, script) for layer in layers):
        raise _NoEntryError("an entry would cover it whatever input it is given")
    outer = layers[-1]
    if {folder and canonical(folder) for folder in outer.folders} != {canonical(event.checkout)}:
        raise _NoEntryError("it runs in another folder than the project's, and an entry cannot name one")
    in_a_shell = outer.wrapper is not None and not (
        outer.wrapper.family == "sh" and outer.wrapper.source.startswith(outer.wrapper.program)
    )
    if in_a_shell or any(each.family in SETS_VARIABLES for each in script.commands(wrappers=True)):
        raise _NoEntryError("the rest of the call sets the scene for it, and an entry cannot say that")


def as_toml(entry: Entry) -> str:
    """Spell an entry as it stands in config."""
    if isinstance(entry, Mapping):
        return "{" + ", ".join(f"{key} = {as_toml(text)}" for key, text in entry.items()) + "}"
    return json.dumps(entry, ensure_ascii=False)


def how_to_change(verdict: Verdict, offer: Offer) -> str:
    """Word the smallest change of config that lets a call through. A model is never told this."""
    rules = list(dict.fromkeys(finding.rule for finding in verdict.findings))
    for rule in rules:
        if rule in RETRY:
            return f"No setting changes the rule {rule}."
        if rule in FIXED_RULES:
            return f"To change this, edit the {LIST_OF_RULE[rule]} list {WHERE}."
    if offer.entries:
        return f"To let this through, put allow = [{', '.join(map(as_toml, offer.entries))}] {WHERE}."
    milder = LEVELS[LEVELS.index(verdict.level) + 1]
    table = ", ".join(f'{rule} = "{milder}"' for rule in rules)
    start = "Write a wider one, or" if offer.wider_would_work else "To change it,"
    return f"No allow entry covers just this: {offer.obstacle}. {start} put rules = {{{table}}} {WHERE}."


# The latest question of each project.


def _folder() -> Path:
    return Path(data_dir(), "questions")


def _path_for(project: str) -> Path:
    return _folder() / f"{hashlib.sha256(os.fsencode(project)).hexdigest()[:16]}.json"


def remember(event: PreToolUse, question: str, offer: Offer) -> None:
    """Keep a question as its project's latest. One that cannot be kept is still asked."""
    record = {"version": FORMAT_VERSION, "question": question, "offer": asdict(offer)}
    try:
        for path in map(_path_for, set(map(canonical, {event.project_dir, event.checkout}))):
            if not path.exists():
                _make_room()
            write_atomically(path, json.dumps(record).encode(), 0o600)
    except OSError as error:
        logging.getLogger("tenterhook").info("A question was not kept for `tenterhook allow`: %s", error)


def _make_room() -> None:
    """Delete the oldest questions, so that one more project's can be kept."""
    private_dir(str(_folder()))
    newest_first = sorted(_folder().glob("*.json"), key=os.path.getmtime, reverse=True)
    for old in newest_first[MAX_PROJECTS_KEPT - 1 :]:
        old.unlink(missing_ok=True)


def latest(folder: str) -> tuple[str, Offer] | None:
    """Return the latest question of the nearest project that holds a folder, with its offer."""
    start = Path(canonical(folder))
    path = next(filter(Path.exists, (_path_for(str(each)) for each in (start, *start.parents))), None)
    if path is None:
        return None
    record = read_json(path)
    with suppress(KeyError, TypeError):
        if record["version"] == FORMAT_VERSION:
            return str(record["question"]), Offer(**record["offer"])
    raise TenterhookError(f"{path} is not in a format that this version knows. Delete it, or name an entry.")

"""Finds the secrets that a call would spread, and masks those that a question about it would show."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from glob import iglob
from itertools import islice

from tenterhook import PreToolUse
from tenterhook.shell import UNKNOWN, Access, Command, Script
from tenterhook_plugins._git import GitTimeoutError, ask_git
from tenterhook_plugins._inputs import texts_in
from tenterhook_plugins._masking import KnownValues, find_secrets, known_values, mask
from tenterhook_plugins._names import word_set

from .entries import KEY_OF_TOOL
from .paths import accesses_of, given_to
from .rules import RuleFinding
from .secrets import is_secret, is_secret_path
from .staging import staged_by
from .workspace import Workspace, text_of

# What these are handed goes only to their output, or to the files that they write.
PASS_TEXT_ON = word_set(
    "echo printf printenv env cat tee sponge sed awk jq tr cut sort head tail base64 grep"
)
SENDERS = word_set("curl wget http nc ncat netcat socat mail mailx sendmail gh glab")
# These options take prose for others to read, where a variable is no way to log in.
PROSE_OPTIONS = {"git": ("-m", "--message"), "gh": ("-b", "--body", "-t", "--title", "--notes")}
# How a token shows that it was made up: by a word, or by an end that is too regular.
MADE_UP = r"(?i)example|fake|dummy|sample|placeholder|invalid|xxxxx|(?<!^[sr]k_)test|eyJzdWIiOiIxMjM0NTY3ODkw"
REGULAR_END = r"(?i:abcdef)|123456|^[a-z_-]+\d{0,3}$"
MAX_FILES_READ = 100  # for each entry of the `secrets` setting
MAX_REMOTE_BRANCHES = 5  # the latest
MAX_TEXT_SEARCHED = 10_000_000
QUOTED_LENGTH = 30_000  # far more than a question shows from either end of a text
KEEP_IT_OUT = "Keep it in a file that git ignores, and name its variable instead."

Found = dict[str, str]  # each secret's name, by its text


class Leaks:
    """Looks for secrets in one call. No finding holds a value, once it is `masked`."""

    def __init__(self, event: PreToolUse, workspace: Workspace) -> None:
        self._event = event
        self._workspace = workspace
        self._masked_texts: dict[str, str] = {}  # a command's findings all quote it
        self._ignored: dict[str, bool] = {}

    @cached_property
    def _known(self) -> KnownValues:
        known = known_values(self._event.project_dir, self._event.checkout)
        for pattern in self._workspace.named_secrets:  # a bare name is looked for only at the project's top
            paths = iglob(pattern.removeprefix("*/"), root_dir=self._event.checkout)
            for path in islice(paths, MAX_FILES_READ):
                known.read_file(os.path.join(self._event.checkout, path))
        return known

    def mask(self, text: str) -> str:
        if len(text) > 2 * QUOTED_LENGTH:
            text = f"{text[:QUOTED_LENGTH]} … {text[-QUOTED_LENGTH:]}"
        if text not in self._masked_texts:
            self._masked_texts[text] = mask(text, find_secrets(text, known=self._known))
        return self._masked_texts[text]

    def masked(self, finding: RuleFinding) -> RuleFinding:
        """Mask a finding's words. This comes before they are shortened, which could cut a secret in two."""
        part, cause, lost, instead = map(
            self.mask, (finding.part, finding.cause, finding.lost, finding.instead)
        )
        return replace(finding, part=part, cause=cause, lost=lost, instead=instead)

    def findings(self) -> Iterator[RuleFinding]:
        event = self._event
        tool, script = event.tool_name, event.script
        if tool == "Bash" and not script.too_large:
            yield from self._in_script(script, str(event.tool_input.get("command")))
            yield from self._in_staging(script)
        elif KEY_OF_TOOL.get(tool) == "writes":
            if found := self._secrets_in(text for _, text in texts_in(event.tool_input)):
                yield from self._in_writes(found, script.accesses)
        elif tool not in KEY_OF_TOOL and tool != "Glob":
            for access in given_to(event):  # it may show or upload them
                if access.action == "read" and is_secret(access, self._workspace):
                    yield RuleFinding("secret", tool, f"is given {access.real}, a secret", access=access)
            if found := self._secrets_in(text for _, text in texts_in(event.tool_input)):
                yield _leak(tool, "is given {}", found)

    def _secrets_in(self, texts: Iterable[str], *, pushing: bool = False) -> Found:
        """Find known values, and tokens but for fixtures, which look made up or are committed already."""
        text = "\n".join(texts)
        secrets = [(text[each.start : each.end], each) for each in find_secrets(text, known=self._known)]
        if not secrets:
            return {}
        tokens = {value for value, each in secrets if each.kind == "token" and not _is_made_up(value)}
        tokens -= self._committed(tokens, pushing)
        return {value: each.name for value, each in secrets if each.kind == "known" or value in tokens}

    def _committed(self, tokens: set[str], pushing: bool) -> set[str]:
        """Return the tokens that HEAD holds or, for a push, that a remote has already."""
        if not tokens:
            return set()
        listing = ask_git(self._event.checkout, "rev-list", "--no-walk", "--remotes" if pushing else "HEAD")
        commits = (listing or "").split()[:MAX_REMOTE_BRANCHES]
        return self._known.in_tracked_files(tokens, *commits) if commits else set()

    # Writing and sending

    def _in_script(self, script: Script, text: str) -> Iterator[RuleFinding]:
        spelt_out = self._secrets_in([text])
        commands = script.commands()
        unplaced = dict(spelt_out)
        may_print = any(access.action in ("write", "edit") for access in script.accesses)
        for place, command in enumerate(commands):
            given = "\n".join((command.source, *command.inputs)) if spelt_out else ""
            found = {value: name for value, name in spelt_out.items() if value in given}
            unplaced = {value: name for value, name in unplaced.items() if value not in found}
            if command.family in ("env", "printenv") and not command.operands:
                yield from self._in_sent_environment(commands, place)
            if command.family in PASS_TEXT_ON or command.read_only:
                if may_print and command.family != "grep":
                    found |= self._variables(_printed_by(command, text))
                if found:
                    yield from self._in_writes(found, _destinations(script, commands, place))
                continue
            if command.family in PROSE_OPTIONS and not command.understood:
                prose = command.values(*PROSE_OPTIONS[command.family])
                found |= self._variables(name for words in prose for name in _names_in(words))
            if found:
                yield _leak(command.source, f"hands {{}} to {command.program}", found).about(command)
        if unplaced:
            yield _leak(text, "spells out {}", unplaced)

    def _in_sent_environment(self, commands: tuple[Command, ...], place: int) -> Iterator[RuleFinding]:
        filters, receiver = _pipeline(commands, place)
        is_whole = all(each.family != "grep" for each in filters)
        if receiver and receiver.family in SENDERS and is_whole and (found := self._variables([""])):
            yield _leak(receiver.source, "sends the environment, with {}", found).about(receiver)

    def _variables(self, names: Iterable[str]) -> Found:
        """Pick the variables that hold a known value. An empty name stands for the whole environment."""
        wanted = set(names)
        secret = self._known.variables() if wanted else set()
        picked = secret & (wanted | set(os.environ) if "" in wanted else wanted)
        return {UNKNOWN + name: name for name in sorted(picked)}

    def _in_writes(self, found: Found, accesses: Iterable[Access]) -> Iterator[RuleFinding]:
        for access in accesses:
            if access.action not in ("write", "edit") or access.temporary:
                continue
            is_local = access.known and not access.remote
            before = (is_local and text_of(access.real, MAX_TEXT_SEARCHED)) or ""
            new = {value: name for value, name in found.items() if value not in before}
            if new and not (is_local and self._is_ignored(access.real)):
                finding = _leak(
                    access.source, f"writes {{}} to {access.real}, which git does not ignore", new
                )
                yield finding.about(access.command, access)

    def _is_ignored(self, path: str) -> bool:
        """Say whether git leaves a file out. Outside a repository, a secret file counts as left out."""
        if (checkout := self._workspace.checkout_of(os.path.dirname(path))) is None:
            return is_secret_path(path, self._workspace)
        if path not in self._ignored:
            self._ignored[path] = ask_git(checkout.root, "check-ignore", "--quiet", "--", path) is not None
        return self._ignored[path]

    # Staging, committing and pushing

    def _in_staging(self, script: Script) -> Iterator[RuleFinding]:
        for command in script.commands():
            if command.family != "git":
                continue
            try:
                yield from self._in_git_command(command)
            except GitTimeoutError:
                cause = "could not be checked for secrets, as git took too long"
                yield RuleFinding("secret", command.source, cause, leaks=True, command=command)

    def _in_git_command(self, command: Command) -> Iterator[RuleFinding]:
        verb = {"commit": "commits", "push": "pushes"}.get("".join(command.operands[:1]), "stages")
        advice = "Take it out of the commits that are not pushed yet." if verb == "pushes" else ""
        texts, room = {}, MAX_TEXT_SEARCHED
        for staged in staged_by(command):
            if staged.is_new and is_secret_path(staged.path, self._workspace, reading=True):
                cause, instead = f"{verb} {staged.path}, a secret", advice or "List it in .gitignore."
                for access in accesses_of("Read", staged.path, self._event)[:1]:
                    yield RuleFinding("secret", command.source, cause, instead=instead).about(command, access)
            elif room > 0:
                texts[staged] = staged.text()
                room -= len(texts[staged])
        found = self._secrets_in(texts.values(), pushing=verb == "pushes") if texts else {}
        for staged, text in texts.items() if found else ():
            if held := {value: name for value, name in found.items() if value in text}:
                finding = _leak(command.source, f"{verb} {{}} in {staged.path}", held)
                yield replace(finding, instead=advice or finding.instead, command=command)


def _leak(part: str, cause: str, found: Found) -> RuleFinding:
    """Make a finding, with the secrets' names in the place of `{}`."""
    first, *others = dict.fromkeys(found.values())
    names = f"the secret {first}" + (f" and {len(others)} more" if others else "")
    return RuleFinding("secret", part, cause.replace("{}", names, 1), instead=KEEP_IT_OUT, leaks=True)


def _is_made_up(token: str) -> bool:
    end = token[-16:]
    return bool(re.search(MADE_UP, token) or re.search(REGULAR_END, end)) or len(set(end)) < len(end) / 4


def _names_in(text: str) -> list[str]:
    """List the variables whose values a text stands for. `${#A}` and `${A:+set}` show none."""
    return re.findall(r"(?<!\\)\$\{?+(\w++)(?!:?\+)", text)


def _printed_by(command: Command, script_text: str) -> list[str]:
    """List the variables that a command may print."""
    if command.family in ("env", "printenv"):
        return list(command.operands) if command.family == "printenv" and command.operands else [""]
    names = [] if command.understood else _names_in(re.sub(r"""'[^']*'|("[^"]*")""", r"\1", command.source))
    if "<<" in command.source and UNKNOWN in (command.stdin or ""):  # a heredoc's body is not in its source
        names += _names_in(script_text)
    return names


def _pipeline(commands: tuple[Command, ...], place: int) -> tuple[list[Command], Command | None]:
    """Return the command at a place with the filters after it, and the program that they feed, if any."""
    filters = [commands[place]]
    for command in commands[place + 1 :]:
        if command.stdin is None or "<<" in command.source:
            break
        if command.family not in PASS_TEXT_ON:
            return filters, command
        filters.append(command)
    return filters, None


def _destinations(script: Script, commands: tuple[Command, ...], place: int) -> list[Access]:
    """List what is written by the command at a place, by the filters after it, or by a group around them."""
    pipeline, receiver = _pipeline(commands, place)
    if receiver:  # it uses the text, as `docker login --password-stdin` does
        return []
    return [
        access
        for access in script.accesses
        if access.command in pipeline
        or (access.command is None and any(access.source in each.source for each in pipeline))
        or (access.command is None and not any(access.source in each.source for each in commands))
    ]

"""A gate against a well-meaning agent's accidents. It is no sandbox.

`Permissions.pre_tool_use` takes a call through these steps:

1. `judge` lists its findings, each of which breaks one of the `rules`. It asks `harm` about what the call
   runs, `paths` about what it does to files, and `pushes` about the `branches` that it changes.
   `workspace` and `secrets` say what kind of place a path leads to, and `losses` what a deletion costs.
   `leaks` adds the secrets that the call would spread, and masks those that a question would show.
2. `entries` adds the findings of `deny` and `ask`, and takes away those that `allow` covers.
   `searches` looks for what those entries protect in the folders that the call reads whole.
   `memory` takes away those that the person has approved, and `temporary` knows the session's own files.
3. `verdict` picks the strictest of the rest, and words the block or the question. `offers` finds the
   entry that would end it.
4. `undo` lets a question pass if another plugin has saved all that the call would destroy.
5. If nothing was found, `read_only` may spare the call the client's own prompt.
"""

import shlex
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, ClassVar, TypeVar

from tenterhook import Event, PostToolUse, PostToolUseFailure, PreToolUse, hookimpl
from tenterhook.hosts import traits_of
from tenterhook_plugins._calls import INVITATION, was_refused

from . import memory, offers, temporary, undo
from .entries import Lists
from .judge import Judge
from .leaks import Leaks
from .read_only import needs_no_prompt
from .rules import LEVELS, RULES, RuleFinding, levels
from .searches import Searches
from .secrets import is_secret_path
from .verdict import MAX_FINDINGS_SHOWN, Verdict, one_line
from .workspace import Workspace

Entries = list[str | dict[str, Any]]
Item = TypeVar("Item")
MAX_WARNINGS = 20


def is_stricter(rule: str, level: object, earlier: object) -> bool:
    """Say whether an entry of `rules` is at least as strict as what it replaces."""
    if rule not in RULES or level not in LEVELS:
        return False
    before = earlier if earlier in LEVELS else RULES[rule][0]
    return LEVELS.index(level) <= LEVELS.index(before)


class Permissions:
    """Blocks catastrophic commands; asks about destructive ones, secrets, and writes outside the workspace.

    Args:
        rules: "block", "ask" or "pass" by rule id, in place of the default.
        deny: What to block: "terraform apply *", "Write(*.lock)", or tables of command, tool, writes, reads.
        ask: What to ask about.
        allow: What needs no question.
        workspaces: More folders that count as the workspace.
        secrets: More secret paths or file names; wildcards work.
        wrappers: More programs that run the rest of their arguments, such as "doppler run".
        warn: What to let through with a message for the model.
        scratch: Folders, such as "/tmp", below which named paths may be written and deleted.
        protected_branches: Branches not to commit on or push to; wildcards work.
        approve_read_only: Spare the client's own prompt for a call that provably only reads.
    """

    tenterhook_hookspecs = undo
    tenterhook_tightens: ClassVar[dict[str, Any]] = {
        "deny": None,
        "ask": None,
        "warn": None,
        "secrets": None,
        "protected_branches": None,
        "rules": is_stricter,
    }
    tenterhook_adds_up = ("allow", "scratch", "workspaces", "wrappers")

    def __init__(
        self,
        rules: dict[str, str] | None = None,
        deny: Entries | None = None,
        ask: Entries | None = None,
        allow: Entries | None = None,
        workspaces: list[str] | None = None,
        secrets: list[str] | None = None,
        wrappers: list[str] | None = None,
        warn: Entries | None = None,
        scratch: list[str] | None = None,
        protected_branches: list[str] | None = None,
        approve_read_only: bool = False,
    ) -> None:
        self._levels = levels(rules or {})
        self._set_in_config = set(rules or ())
        self._workspaces = _strings("workspaces", workspaces)
        self._secrets = _strings("secrets", secrets)
        self.tenterhook_wrappers = _strings("wrappers", wrappers)
        self._scratch = _strings("scratch", scratch)
        branches = _strings("protected_branches", protected_branches)
        self._protected = [branch.removeprefix("refs/heads/") for branch in branches]
        self._approve_read_only = approve_read_only
        lists = {"deny": deny, "ask": ask, "allow": allow, "warn": warn}
        self._lists = Lists({name: _checked_list(name, entries) for name, entries in lists.items()})
        self.tenterhook_notices = self._lists.notices

    @hookimpl
    def pre_tool_use(self, event: PreToolUse) -> str | None:
        workspace = self._workspace(event)
        leaks = Leaks(event, workspace)
        found = [*self._judge(event, workspace), *leaks.findings()]
        if unreadable := self._lists.unreadable(event):
            found += Searches(event, workspace, unreadable).findings(self._hidden_test(event, workspace))
        findings = self._apply_settings(found, event)
        is_question = all(self._levels[each.rule] == "ask" for each in findings)
        remaining = memory.not_yet_approved(event, findings) if is_question else findings
        if remaining and (refusal := self._stop(event, remaining, workspace, leaks)):
            return refusal
        self._warn(event, leaks)
        may_approve = self._approve_read_only and not findings
        if may_approve and needs_no_prompt(event.script, workspace, self._hidden_test(event, workspace)):
            event.allow("it only reads")
        return None

    @hookimpl
    def observe(self, event: Event) -> None:
        """Remember the person's answers, and what the session makes among temporary files."""
        if not event.session_id:
            return
        if isinstance(event, PreToolUse):
            memory.note_answer(event)
            if not (event.dry_run or was_refused(event)):
                temporary.before_call(event, self._workspace(event))
        elif isinstance(event, PostToolUse | PostToolUseFailure) and memory.may_concern(event):
            with memory.memory(event) as state:
                memory.note_result(event, state)
                temporary.after_call(event, state)

    @hookimpl
    def hidden_paths(self, event: PreToolUse, paths: Sequence[str]) -> list[str]:
        return list(filter(self._hidden_test(event, self._workspace(event)), paths))

    def _workspace(self, event: Event) -> Workspace:
        return Workspace(event, self._workspaces, self._secrets, self._scratch)

    def _judge(self, event: PreToolUse, workspace: Workspace) -> list[RuleFinding]:
        return Judge(event, workspace, self.tenterhook_wrappers, self._protected).findings()

    def _hidden_test(self, event: PreToolUse, workspace: Workspace) -> Callable[[str], bool]:
        """Make a test for the files that may not be read, or not without a question."""
        globs = cache(partial(self._lists.read_globs, event=event))  # most calls test no file

        def is_hidden(path: str) -> bool:
            if any(glob.matches(path) for glob in globs("deny")):
                return True
            is_asked_about = any(glob.matches(path) for glob in globs("ask"))
            if not is_asked_about and not is_secret_path(path, workspace, reading=True):
                return False
            read = event.replace(tool_name="Read", tool_input={"file_path": path})
            return bool(self._apply_settings(self._judge(read, workspace), read))

        return is_hidden

    def _lifts(self, lists: Lists, finding: RuleFinding, event: PreToolUse) -> bool:
        """Say whether an `allow` entry in `lists` covers a finding."""

        def judge(text: str) -> list[RuleFinding]:
            command = f"cd {shlex.quote(event.checkout)} && {text}"
            call = event.replace(tool_name="Bash", tool_input={"command": command})
            return self._judge(call, self._workspace(event))

        return lists.allows(finding, event, judge)

    def _apply_settings(self, found: list[RuleFinding], event: PreToolUse) -> list[RuleFinding]:
        """Add the findings of `deny` and `ask`, and leave out those that config lets pass."""
        found = [each for each in found if not each.waived or each.rule in self._set_in_config]
        found += [*self._lists.findings("deny", event), *self._lists.findings("ask", event)]
        found = [each for each in found if not self._lifts(self._lists, each, event)]
        return [each for each in found if self._levels[each.rule] != "pass"]

    def _stop(
        self, event: PreToolUse, findings: list[RuleFinding], workspace: Workspace, leaks: Leaks
    ) -> str | None:
        """Return the reason for a block. Otherwise ask, unless the call can be undone."""
        verdict = Verdict(list(map(leaks.masked, findings)), self._levels)
        by_default = self._set_in_config.isdisjoint(finding.rule for finding in findings)
        obstacles: list[str] = []
        may_pass = verdict.level == "ask" and by_default
        if may_pass and (line := undo.promise(event, findings, workspace, obstacles)):
            event.notify(leaks.mask(line))
            return None
        make_offer = partial(offers.make_offer, verdict, event, partial(self._lifts, event=event), leaks.mask)
        if event.dry_run and traits_of(event.host).own_agent:  # the person is asking, with `check`
            event.notify(offers.how_to_change(verdict, make_offer()))
        if verdict.level == "block":
            return verdict.reason()
        no_undo = f" No checkpoint covers it: {one_line(leaks.mask(str(obstacles[0])))}." if obstacles else ""
        question = verdict.reason() + no_undo
        if not event.dry_run:
            offers.remember(event, question, make_offer())
        memory.note_question(event, findings if len(findings) <= MAX_FINDINGS_SHOWN else [])
        event.ask(f"{question} {INVITATION}")
        return None

    def _warn(self, event: PreToolUse, leaks: Leaks) -> None:
        found = self._lists.findings("warn", event)
        warnings = [
            each.message or f"Take care: `{one_line(each.part)}` {one_line(each.cause)}."
            for each in map(leaks.masked, found)
            if not self._lifts(self._lists, each, event)
        ]
        for warning in list(dict.fromkeys(warnings))[:MAX_WARNINGS]:
            event.add_context(warning)


def _checked_list(setting: str, entries: Sequence[Item] | None) -> Sequence[Item]:
    if isinstance(entries, str | dict):
        raise ValueError(f"{setting} must be a list, as in [{entries!r}]")
    if any(isinstance(entry, str) and not entry.strip() for entry in entries or ()):
        raise ValueError(f"{setting} has an empty entry")
    return entries or ()


def _strings(setting: str, entries: list[str] | None) -> list[str]:
    return [entry.strip() for entry in _checked_list(setting, entries)]

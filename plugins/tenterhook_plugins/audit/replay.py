"""Puts recorded calls to today's plugins, and tells which verdicts would change."""

import json
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any

import click

from tenterhook import Event, Hooks, Outcome, PreToolUse, hookimpl
from tenterhook_plugins._calls import made_in_replay, subject_of

from .filters import Filter
from .log import INPUTS, SESSION_FIELDS, Cleaner, secret_patterns, shadow_notes
from .reading import Reader, Record
from .rows import counted, split_rule
from .table import aligned, clip, coloured, line_width, local_time, one_line, short_session

_AS_RECORDED = (*SESSION_FIELDS, "metadata", "tool_name", "tool_use_id")
_MAX_OPEN_QUESTIONS = 1000


def show_changes(hooks: Hooks, reader: Reader, chosen: Filter, *, as_json: bool) -> None:
    replay = _Replay(hooks)
    totals: Counter[tuple[str, str, str, str]] = Counter()
    calls = inexact = shadowed = 0
    for record, outcome in replay.outcomes(reader, chosen):
        calls += 1
        inexact += bool(_marks(record, "original_input"))
        if change := _change(record, outcome):
            # A transcript was never masked, and today's plugins may say or add anything.
            cleaned = Cleaner(replay.patterns or ()).clean(change)
            change = {name: cleaned[name] for name in change}
            now = change["decision"] + (", with other input" if change["input_changes"] else "")
            if change["decision"] != change["was"] or change["input_changes"]:
                plugin = change["plugin"] or change["was_plugin"] or "-"
                totals[change["was"], now, plugin, split_rule(change["reason"])[0] or "-"] += 1
            shadowed += "shadow" in change
            reader.clear_progress()
            click.echo(json.dumps(change) if as_json else _described(change))
    summary = f"Replayed {counted(calls, 'call')}: {totals.total():,} would change."
    if shadowed:
        summary += f" Shadowed plugins would act on {shadowed:,}."
    if inexact:
        summary += f" {inexact:,} had been masked or shortened, so plugins did not see their real input."
    if (totals or shadowed) and not as_json:
        click.echo()
    click.echo(summary, err=as_json)
    if totals and not as_json:
        click.echo()
        lines = [(*change, f"{count:,}") for change, count in totals.most_common()]
        click.echo("\n".join(aligned([("Was", "Now", "Plugin", "Rule", "Calls"), *lines])))


class _Replay:
    """Dispatches recorded calls, and tells the plugins what each session had made and approved by then."""

    def __init__(self, hooks: Hooks) -> None:
        self.patterns: list[str] | None = None
        self._hooks = hooks
        self._made: defaultdict[str, set[str]] = defaultdict(set)  # by session
        self._named: defaultdict[str, set[str]] = defaultdict(set)
        self._questions: dict[object, tuple[PreToolUse, Outcome]] = {}
        self._may_run = self._names_a_path = False  # of the call that is being dispatched
        hooks.register(self, "audit-replay")

    def outcomes(self, reader: Reader, chosen: Filter) -> Iterator[tuple[Record, Outcome]]:
        """Yield each chosen call with today's outcome."""
        for record in reader:
            went_ahead = record["event"] == "PostToolUse"
            if record["event"] == "PreToolUse":
                went_ahead = bool(record.get("answer") or record.get("succeeded"))
                if chosen.takes(record):
                    yield record, self._judge(record)
                elif _former_verdict(record) == "ask":  # its yes may last for a call that is chosen
                    self._judge(record)
            # A call that went ahead is taken to have a yes to today's question too.
            if went_ahead and self._questions and (asked := self._questions.pop(_call_key(record), None)):
                event, outcome = asked
                self._dispatch(event, resume=outcome, approved=True)

    def _judge(self, record: Record) -> Outcome:
        fields = {name: record[name] for name in _AS_RECORDED if name in record}
        event = PreToolUse(**fields, tool_input=record["original_input"], dry_run=True)
        self._may_run, self._names_a_path = record["decision"] != "block", False
        outcome = self._dispatch(event)
        if outcome.decision == "ask" and self._names_a_path:  # only a yes to a file lasts
            self._questions[_call_key(record)] = event, outcome
            if len(self._questions) > _MAX_OPEN_QUESTIONS:
                del self._questions[next(iter(self._questions))]
        return outcome

    def _dispatch(self, event: PreToolUse, **options: Any) -> Outcome:
        token = made_in_replay.set(self._made[event.session_id])
        try:
            with redirect_stdout(sys.stderr):  # plugins may print
                return self._hooks.dispatch(event, **options)
        finally:
            made_in_replay.reset(token)

    @hookimpl(tryfirst=True)
    def pre_tool_use(self, event: PreToolUse) -> None:
        """Work out which paths outside the project a session made, since today's disk cannot tell.

        It made those that it wrote before any other use, unless it has moved something there.
        """
        if not self._may_run or event.is_repeat:
            return
        accesses = [each for each in event.script.accesses if each.known and not (each.remote or each.glob)]
        self._names_a_path = bool(accesses)
        made, named = self._made[event.session_id], self._named[event.session_id]
        moves = any(each.action == "move" for each in accesses)
        for access in accesses:
            if access.real.startswith(f"{event.project_dir}/"):
                continue
            if access.real not in named and access.action in ("write", "touch"):
                made.add(access.real)
            named.add(access.real)
            if moves and access.action == "write":
                made -= {path for path in made if f"{access.real}/".startswith(f"{path}/")}

    @hookimpl
    def observe(self, event: Event) -> None:
        if self.patterns is None:  # only an event reaches the hook that tells them
            self.patterns = secret_patterns(event)


def _call_key(record: Record) -> object:
    """Name a call. Some hosts give calls no id, and some give one to all the files of a patch."""
    subject = subject_of(record["tool_input"], "")
    return record["session_id"], record.get("agent_id"), record["tool_use_id"], record["tool_name"], subject


def _former_verdict(record: Record) -> str:
    """Return what the plugins decided at the time. Where the person answered, that was to ask."""
    return str(record["decision"]) if record.get("answer") is None else "ask"


def _change(record: Record, outcome: Outcome) -> Record | None:
    original, was = record["original_input"], _former_verdict(record)
    was_about_a_secret = split_rule(record.get("reason"))[0] == "secret"
    if was_about_a_secret and outcome.decision == "pass" and "masked" in _marks(record, "original_input"):
        return None  # the secret is not in the log
    if _marks(record, *INPUTS):  # the texts can't be compared, only whether there was a rewrite
        input_changes = (outcome.tool_input != original) != bool(record["rewritten_by"])
    else:
        input_changes = outcome.tool_input != record["tool_input"]
    input_changes = input_changes and outcome.decision != "block"
    shadow = shadow_notes(outcome)
    if outcome.decision == was and not input_changes and not shadow:
        return None
    rewriters = [note.plugin for note in outcome.notes if note.kind == "rewrite"]
    rewriters = (rewriters or record.get("rewritten_by", [])) if outcome.decision == was else []
    return {
        **{
            name: record.get(name)
            for name in ("time", "session_id", "agent_id", "cwd", "tool_name", "tool_use_id")
        },
        "original_input": original,
        "was": was,
        "was_plugin": record.get("plugin"),
        "was_input": record["tool_input"],
        "decision": outcome.decision,
        "plugin": str(rewriters[-1]) if rewriters else outcome.plugin,
        "reason": outcome.reason,
        "tool_input": outcome.tool_input,
        "input_changes": input_changes,
        "marks": _marks(record, "original_input"),
        **({"shadow": shadow} if shadow else {}),
    }


def _marks(record: Record, *fields: str) -> list[str]:
    return [mark for mark in ("masked", "shortened") if any(field in record[mark] for field in fields)]


def _described(change: Record) -> str:
    width = max(line_width() - 4, 40)
    where = f"{local_time(change['time'])}  {short_session(change['session_id'], change['agent_id'])}"
    where += f"  {os.path.basename(change['cwd'])}"
    was = change["was"] + (f" ({change['was_plugin']})" if change["was_plugin"] else "")
    now = change["decision"] + (f" ({change['plugin']})" if change["plugin"] else "")
    marks = "".join(f"  [{mark}]" for mark in change["marks"])
    subject = subject_of(change["original_input"], change["cwd"])
    details = [f"{change['tool_name']}: {subject}"]
    if change["input_changes"]:
        details.append(f"would run as: {json.dumps(change['tool_input'], ensure_ascii=False)}")
    rule, reason = split_rule(change["reason"], subject)
    details += (f"[{rule}] {reason}" if rule else reason).splitlines()
    details += (f"{note['plugin']} {note['text']}" for note in change.get("shadow", ()))
    heading = f"{one_line(where)}  {one_line(was)} -> {coloured(one_line(now), change['decision'])}{marks}"
    return "\n    ".join([heading, *(clip(one_line(detail), width) for detail in details)])

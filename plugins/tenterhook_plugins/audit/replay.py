"""Puts recorded calls to today's plugins, and tells which verdicts would change."""

import json
import os
import sys
from collections import Counter, defaultdict
from contextlib import redirect_stdout

import click

from tenterhook import Event, Hooks, PreToolUse, hookimpl
from tenterhook_plugins._calls import MADE_PATHS

from .filters import Filter
from .log import INPUTS, SESSION_FIELDS, Cleaner, secret_patterns, shadow_notes
from .reading import Reader, Record
from .rows import counted, split_rule, subject_of
from .table import aligned, clip, coloured, line_width, local_time, one_line, short_session

_AS_RECORDED = (*SESSION_FIELDS, "metadata", "tool_name", "tool_use_id")


def show_changes(hooks: Hooks, reader: Reader, chosen: Filter, *, as_json: bool) -> None:
    patterns: list[str] | None = None

    @hookimpl
    def observe(event: Event) -> None:  # only an event reaches the hook that tells them
        nonlocal patterns
        if patterns is None:
            patterns = secret_patterns(event)

    hooks.register(observe, "audit-replay")
    totals: Counter[tuple[str, str, str, str]] = Counter()
    calls = inexact = shadowed = 0
    sessions: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for record in reader:
        if record["event"] != "PreToolUse" or not chosen.takes(record):
            continue
        calls += 1
        inexact += bool(_marks(record, "original_input"))
        if change := _replay(hooks, record, sessions[record["session_id"]]):
            # A transcript was never masked, and today's plugins may say or add anything.
            cleaned = Cleaner(patterns or ()).clean(change)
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


def _replay(hooks: Hooks, record: Record, is_made: dict[str, bool]) -> Record | None:
    original = record["original_input"]
    fields = {name: record[name] for name in _AS_RECORDED if name in record}
    event = PreToolUse(**fields, tool_input=original, dry_run=True)
    if record["decision"] != "block":
        _note_paths(event, is_made)
    if made := [path for path in is_made if is_made[path]]:
        event = event.replace(metadata={**event.metadata, MADE_PATHS: made})
    with redirect_stdout(sys.stderr):  # plugins may print
        outcome = hooks.dispatch(event)
    # The person's answer is not the plugins' verdict, which was to ask.
    was = record["decision"] if record.get("answer") is None else "ask"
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


def _note_paths(event: PreToolUse, is_made: dict[str, bool]) -> None:
    """Work out which paths outside the project a session made, since today's disk cannot tell.

    It made those that it wrote before any other use, unless it has moved something there.
    """
    accesses = [each for each in event.script.accesses if each.known and not (each.remote or each.glob)]
    moves = any(each.action == "move" for each in accesses)
    for access in accesses:
        if not access.real.startswith(f"{event.project_dir}/"):
            is_made.setdefault(access.real, access.action in ("write", "touch"))
            if moves and access.action == "write":
                is_made.update({path: False for path in is_made if f"{access.real}/".startswith(f"{path}/")})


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

"""Runs `tenterhook check`, which shows what each plugin says about an event."""

import json
from typing import Any

import click

from tenterhook import Event, Outcome, PostToolUse, PostToolUseFailure, PreToolUse, Stop, UserPromptSubmit
from tenterhook._engine.engine import Watcher
from tenterhook._engine.registry import Spec
from tenterhook._errors import authors_traceback
from tenterhook._hooks import hooks_from
from tenterhook.cli._common import load_trusted_setup, loading_options, say, show_note, stdout_to_stderr, warn

_COLOURS = {"block": "red", "error": "red", "ask": "yellow", "allow": "green", "pass": "green"}
_REWRITTEN = {"tool_input": "input", "output": "output", "prompt": "prompt"}


class _TracebackPrinter(Watcher):
    def failed(self, error: BaseException) -> None:
        if text := authors_traceback(error):
            warn(text)


@click.command()
@click.argument("command", required=False)
@click.option("--tool", default="Bash", metavar="NAME", show_default=True, help="The tool that is called.")
@click.option("--input", "raw_input", metavar="JSON", help="The tool's input, in place of COMMAND.")
@click.option("--output", metavar="TEXT", help="Check the call's result instead, with this output.")
@click.option("--error", metavar="TEXT", help="Check the call's failure instead, with this error.")
@click.option("--prompt", metavar="TEXT", help="Check a prompt, in place of a call.")
@click.option(
    "--stop",
    metavar="[ANSWER]",
    is_flag=False,
    flag_value="",
    help="Check whether the agent may stop, in place of a call.",
)
@click.option("--permission-mode", type=click.Choice(["default", "strict"]), default="default")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@loading_options
def check(permission_mode: str, as_json: bool, **subject: Any) -> None:
    """Show what each plugin says about a call, a result, a prompt or a stop. Nothing is run.

    \b
    tenterhook check 'git push -f'
    tenterhook check --tool Read --input '{"file_path": ".env"}'
    tenterhook check 'cat .env' --output 'DB_PASSWORD=hunter2'
    tenterhook check --prompt 'Deploy it.'
    tenterhook check --stop 'All done.'
    """
    event = _event(**subject).replace(permission_mode=permission_mode, host="check", dry_run=True)
    setup = load_trusted_setup(_TracebackPrinter())
    with stdout_to_stderr():
        hooks = hooks_from(setup)
        outcome = hooks.dispatch(event)
        hooks.close(notify=show_note)
    judges = [impl.plugin for impl in setup.registry.impls if _judges(impl.spec, event)]
    rows = _rows(outcome, list(dict.fromkeys(judges)))
    subjects = [name for name in ("tool_name", *_REWRITTEN) if hasattr(event, name)]
    if as_json:
        fields = {
            name: getattr(outcome, name) for name in ("decision", "blocked", "reason", "plugin", *subjects)
        }
        click.echo(json.dumps({**fields, "plugins": rows}))
        return
    width = max((len(row["plugin"]) for row in rows), default=0)
    for row in rows:
        text = row["text"].replace("\n", "\n" + " " * (width + 11))
        say(f"{row['plugin']:{width}}  {row['kind']:7}  {text}".rstrip(), _COLOURS.get(row["kind"]))
    for name in subjects:
        if (final := getattr(outcome, name)) != getattr(event, name):
            say(f"\nfinal {_REWRITTEN[name]}: {json.dumps(final, ensure_ascii=False)}")
    say(
        f"\n{outcome.decision}" + (f" ({outcome.plugin})" if outcome.plugin else ""),
        _COLOURS[outcome.decision],
    )


def _event(
    command: str | None,
    tool: str,
    raw_input: str | None,
    output: str | None,
    error: str | None,
    prompt: str | None,
    stop: str | None,
) -> Event:
    """Make the event that the options describe."""
    if sum(each is not None for each in (output, error, prompt, stop)) > 1:
        raise click.UsageError("Give only one of --output, --error, --prompt and --stop.")
    if prompt is not None or stop is not None:
        if command is not None or raw_input is not None or tool != "Bash":
            raise click.UsageError(
                "--prompt and --stop take the place of a call, so give no command or tool."
            )
        return Stop(last_assistant_message=stop or "") if prompt is None else UserPromptSubmit(prompt=prompt)
    tool_input = _tool_input(command, tool, raw_input)
    if output is not None:
        return PostToolUse(tool_name=tool, tool_input=tool_input, output=output)
    if error is not None:
        return PostToolUseFailure(tool_name=tool, tool_input=tool_input, error=error)
    return PreToolUse(tool_name=tool, tool_input=tool_input)


def _tool_input(command: str | None, tool: str, raw_input: str | None) -> dict[str, Any]:
    if raw_input is None and command is not None and tool == "Bash":
        return {"command": command}
    if raw_input is None or command is not None:
        raise click.UsageError("Give either one quoted shell command, or --tool NAME --input JSON.")
    try:
        tool_input = json.loads(raw_input)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"not valid JSON: {error}", param_hint="--input") from None
    if not isinstance(tool_input, dict):
        raise click.BadParameter("must be a JSON object", param_hint="--input")
    return tool_input


def _judges(spec: Spec | None, event: Event) -> bool:
    """Say whether this is the hook whose first result decides the event."""
    meaning = spec.meaning if spec else None
    return meaning is not None and meaning.role.firstresult and meaning.takes(type(event))


def _rows(outcome: Outcome, judges: list[str]) -> list[dict[str, str]]:
    """List what was decided, the judges that said nothing, and then the remarks."""
    rows = [
        {"plugin": note.plugin, "kind": note.kind, "text": str(note)}
        for note in outcome.notes
        if not (note.kind == "error" and note == outcome.reason)
    ]
    decided = {note.plugin for note in outcome.notes if note.kind in ("allow", "ask", "block", "shadow")}
    reached = _reached(outcome, judges)
    for judge in judges:
        if judge not in decided:
            rows.append({"plugin": judge, "kind": "pass" if judge in reached else "skipped", "text": ""})
    return sorted(rows, key=lambda row: row["kind"] in ("notice", "context"))


def _reached(outcome: Outcome, judges: list[str]) -> list[str]:
    """List the judges that ran before the event was decided."""
    if outcome.decision != "block":
        return judges
    if outcome.plugin in judges:
        return judges[: judges.index(outcome.plugin)]
    # A block from elsewhere came before them all, unless it refused a question.
    return judges if any(note.kind == "ask" for note in outcome.notes) else []

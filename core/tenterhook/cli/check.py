"""`tenterhook check`"""

import json
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from tenterhook import Outcome, PreToolUse
from tenterhook._hooks import hooks_from
from tenterhook.cli._common import load_trusted_setup, loading_options, say

_COLOURS = {"block": "red", "error": "red", "ask": "yellow", "allow": "green", "pass": "green"}


@click.command()
@click.argument("command", required=False)
@click.option("--tool", default="Bash", metavar="NAME", show_default=True, help="The tool that is called.")
@click.option("--input", "raw_input", metavar="JSON", help="The tool's input, in place of COMMAND.")
@click.option("--permission-mode", type=click.Choice(["default", "strict"]), default="default")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@loading_options
def check(command: str | None, tool: str, raw_input: str | None, permission_mode: str, as_json: bool) -> None:
    """Show what each plugin says about a call, without running it.

    \b
    tenterhook check 'git push -f'
    tenterhook check --tool Read --input '{"file_path": ".env"}'
    """
    event = PreToolUse(
        tool_name=tool,
        tool_input=_tool_input(command, tool, raw_input),
        permission_mode=permission_mode,
        host="check",
        dry_run=True,
    )
    setup = load_trusted_setup()
    with redirect_stdout(sys.stderr):
        outcome = hooks_from(setup).dispatch(event)
    gates = [impl for impl in setup.registry.impls if impl.hook == "pre_tool_use"]
    rows = _rows(outcome, list(dict.fromkeys(impl.plugin for impl in gates)))
    if as_json:
        fields = {name: getattr(outcome, name) for name in ("decision", "blocked", "reason", "plugin")}
        click.echo(
            json.dumps({**fields, "tool_name": tool, "tool_input": outcome.tool_input, "plugins": rows})
        )
        return
    width = max((len(row["plugin"]) for row in rows), default=0)
    for row in rows:
        text = row["text"].replace("\n", "\n" + " " * (width + 11))
        say(f"{row['plugin']:{width}}  {row['kind']:7}  {text}".rstrip(), _COLOURS.get(row["kind"]))
    if outcome.tool_input != event.tool_input:
        say(f"\nfinal input: {json.dumps(outcome.tool_input, ensure_ascii=False)}")
    say(
        f"\n{outcome.decision}" + (f" ({outcome.plugin})" if outcome.plugin else ""),
        _COLOURS[outcome.decision],
    )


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


def _rows(outcome: Outcome, gates: list[str]) -> list[dict[str, str]]:
    """What was decided, the gates that said nothing, and then the remarks."""
    rows = [
        {"plugin": note.plugin, "kind": note.kind, "text": str(note)}
        for note in outcome.notes
        if not (note.kind == "error" and note == outcome.reason)
    ]
    decided = {note.plugin for note in outcome.notes if note.kind in ("allow", "ask", "block")}
    blocker = outcome.plugin if outcome.decision == "block" else None
    asked = any(note.kind == "ask" for note in outcome.notes) and blocker not in gates
    # A block ends the call. One from outside the gates came before them, unless it refused a question.
    reached = gates if blocker is None or asked else gates[: gates.index(blocker)] if blocker in gates else []
    for gate in gates:
        if gate not in decided:
            rows.append({"plugin": gate, "kind": "pass" if gate in reached else "skipped", "text": ""})
    return sorted(rows, key=lambda row: row["kind"] in ("notice", "context"))

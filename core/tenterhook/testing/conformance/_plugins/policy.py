"""The plugin that every host runs. Words in a command, prompt or answer set its hooks off."""

import json
import os
from typing import Any

from tenterhook import Block, Event, PostToolUse, PreToolUse, SessionStart, Stop, UserPromptSubmit, hookimpl

SHELL = "Bash|mcp__shell__run"


@hookimpl
def session_start(event: SessionStart) -> None:
    event.add_context("context-at-start")


@hookimpl
def user_prompt_submit(event: UserPromptSubmit) -> str | None:
    event.add_context("context-for-prompt")
    return "that prompt is off limits" if "FORBIDDEN" in event.prompt else None


@hookimpl(tool=SHELL)
async def rewrite_input(event: PreToolUse) -> dict[str, Any] | None:
    """A different answer each time, so that a second rewrite of one call would show."""
    command = event.tool_input["command"]
    if "REWRITE" in command:
        with event.state() as state:
            count = state["rewrites"] = state.get("rewrites", 0) + 1
        return {**event.tool_input, "command": command.replace("REWRITE", f"rewritten{count}")}
    if "SMUGGLE" in command:
        return {**event.tool_input, "command": command.replace("SMUGGLE", "FORBIDDEN")}
    return None


@hookimpl(tool=SHELL)
def pre_tool_use(event: PreToolUse) -> str | Block | None:
    command = event.tool_input["command"]
    if "CRASH" in command:
        raise RuntimeError("the guard is broken")
    if "ASK" in command:
        event.ask("this needs a second opinion")
    if "COMMENT" in command:
        event.add_context("context-before-call")
    if "HALT" in command:
        return Block("that ends the turn", halt=True)
    return "that command is off limits" if "FORBIDDEN" in command else None


@hookimpl(tool=SHELL)
async def post_tool_use(event: PostToolUse) -> str | None:
    if "COMMENT" in event.tool_input["command"]:
        event.add_context("context-after-call")
        return "objection-to-result"
    return None


@hookimpl
def stop(event: Stop) -> str | None:
    return "the tests still fail" if "UNFINISHED" in event.last_assistant_message else None


@hookimpl
def observe(event: Event) -> None:
    outcome = event.outcome
    line = {
        "event": event.hook_event_name,
        "host": event.host,
        "session": event.session_id,
        "command": outcome.tool_input and outcome.tool_input.get("command"),
        "decision": outcome.decision,
        "plugin": outcome.plugin,
        "halt": outcome.halt,
        "notices": outcome.notices,
    }
    with open(os.path.expanduser("~/observed.jsonl"), "a", encoding="utf-8") as file:
        file.write(json.dumps(line) + "\n")

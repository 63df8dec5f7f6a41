"""Gemini CLI's hook protocol."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tenterhook._errors import TenterhookError
from tenterhook._model.events import (
    Event,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    ResultEvent,
    SessionEnd,
    SessionStart,
    Stop,
    ToolEvent,
    UserPromptSubmit,
)
from tenterhook._model.outcome import Note, Outcome
from tenterhook.hosts import _shared
from tenterhook.hosts._shared import Json

if TYPE_CHECKING:
    from tenterhook._hooks import Hooks

HOST = "gemini"
EVENTS: dict[str, type[Event]] = {
    "SessionStart": SessionStart,
    "BeforeAgent": UserPromptSubmit,
    "BeforeTool": PreToolUse,
    "AfterTool": PostToolUse,
    "AfterAgent": Stop,
    "SessionEnd": SessionEnd,
}
# Its tool: our name for it, and ours for its fields.
_TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "run_shell_command": ("Bash", {"is_background": "run_in_background"}),
    "read_file": ("Read", {"start_line": "offset"}),
    "write_file": ("Write", {}),
    "replace": ("Edit", {"allow_multiple": "replace_all"}),
    "glob": ("Glob", {"dir_path": "path"}),
    "grep_search": ("Grep", {"dir_path": "path", "include_pattern": "glob"}),
    "web_fetch": ("WebFetch", {}),
    "google_web_search": ("WebSearch", {}),
    "invoke_agent": ("Agent", {"agent_name": "subagent_type"}),
}
_WRAPPED = r"(?s)<untrusted_context[^>\n]*>\n(.*)\n</untrusted_context>"


def project_dir() -> str | None:
    return os.environ.get("GEMINI_PROJECT_DIR")


def events(payload: Mapping[str, Any], **known: Any) -> list[Event]:
    kind = EVENTS[payload["hook_event_name"]]
    known["host"] = HOST
    if kind is Stop:
        known["last_assistant_message"] = payload.get("prompt_response")
    elif kind is PostToolUse:
        kind, result = _result(payload)
        known |= result
    event = _shared.build(kind, payload, **known)
    if not isinstance(event, ToolEvent):
        return [event]
    tool, renames = _TOOLS.get(event.tool_name) or (_mcp_name(payload) or event.tool_name, {})
    # Gemini ignores a field that has our name for one of its own, so a gate must not go by it.
    given = {key: value for key, value in event.tool_input.items() if key not in renames.values()}
    tool_input = {renames.get(key, key): value for key, value in given.items()}
    known = {**known, "project_dir": event.project_dir, "tool_name": tool}
    inputs = [tool_input]
    if tool == "Bash":
        known["cwd"] = os.path.join(event.cwd, tool_input.pop("dir_path", None) or "")
    elif tool in ("Read", "Write", "Edit") and isinstance(path := tool_input.get("file_path"), str):
        tool_input["file_path"] = _locate(path, event.cwd)
    elif tool == "WebFetch":
        urls = re.findall(r"(?i)https?://\S+", str(tool_input.get("prompt")))
        inputs = [{**tool_input, "url": url} for url in urls] + inputs * ("url" in tool_input or not urls)
    return [_shared.build(kind, payload, tool_input=each, **known) for each in inputs]


def _locate(path: str, cwd: str) -> str:
    """The file that Gemini opens: it forgives a leading @, and decodes as for a URL."""
    if path.startswith("@") and not os.path.exists(os.path.join(cwd, path.partition("/")[0])):
        path = path[1:].lstrip("/")
    if "%" in path:
        from urllib.parse import unquote

        path = unquote(path)
    return os.path.normpath(os.path.join(cwd, path))


def _mcp_name(payload: Mapping[str, Any]) -> str | None:
    if context := payload.get("mcp_context"):
        return f"mcp__{context['server_name']}__{context['tool_name']}"
    parts = re.fullmatch("mcp_([^_]+)_(.+)", payload["tool_name"])
    return f"mcp__{parts[1]}__{parts[2]}" if parts else None


def _result(payload: Mapping[str, Any]) -> tuple[type[Event], Json]:
    response = payload.get("tool_response") or {}
    if error := response.get("error"):
        return PostToolUseFailure, {"error": error.get("message"), "error_type": error.get("type")}
    text = _text(response.get("llmContent"))
    if payload.get("tool_name") == "run_shell_command":
        text = re.sub(r"\AOutput: |\nProcess Group PGID: \d+\Z", "", text)
        if re.search(r"\n(Exit Code: -?[1-9]\d*|Signal: \w+)(\nBackground PIDs: [\d, ]+)?\Z", text):
            return PostToolUseFailure, {"error": text}
    return PostToolUse, {"output": text or "(no output)"}


def _text(content: Any) -> str:
    """The text in a string, a part, or a list of them."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if isinstance(content, str):
        return wrapped[1] if (wrapped := re.fullmatch(_WRAPPED, content)) else content
    if content is None:
        return ""
    if isinstance(content, dict) and content.keys() & {"text", "inlineData"}:
        return _text(content.get("text"))
    return json.dumps(content, ensure_ascii=False)


def dispatch(hooks: Hooks, event: Event) -> Outcome:
    """Make up for two gaps: no context before a tool, and no lasting sign of a forced continuation."""
    if isinstance(event, Stop):
        return _stop(hooks, event)
    if isinstance(event, UserPromptSubmit):
        with suppress(OSError, TenterhookError), _shared.memory(hooks, event) as memory:
            if memory.pop("feedback", None) == _shared.fingerprint(event.prompt):
                return Outcome()  # a stop hook's feedback, which Gemini submits like a prompt
            memory.pop("continuing", None)
            memory.pop("context", None)
    outcome = hooks.dispatch(event)
    if isinstance(event, PreToolUse) and outcome.context and not outcome.blocked:
        with suppress(OSError, TenterhookError), _shared.memory(hooks, event) as memory:
            memory.setdefault("context", []).extend([note, note.plugin] for note in outcome.context)
    elif isinstance(event, ResultEvent):
        with suppress(OSError, TenterhookError), _shared.memory(hooks, event) as memory:
            earlier = [Note(text, "context", plugin) for text, plugin in memory.pop("context", ())]
            outcome = _shared.amended(outcome, notes=(*earlier, *outcome.notes))
    return outcome


def _stop(hooks: Hooks, event: Stop) -> Outcome:
    """Gemini's `stop_hook_active` is false again after any tool call, which would defeat the cap.

    Its `prompt_response` also starts with the answers that a stop hook has already turned down.
    """
    if not hooks.implements("stop"):
        return hooks.dispatch(event)
    active = True  # if we cannot tell, the kernel cannot count either, and gives up
    message = answers = event.last_assistant_message or ""
    with suppress(OSError, TenterhookError), _shared.memory(hooks, event) as memory:
        active = memory.pop("continuing", False) or event.stop_hook_active
        length, earlier = memory.pop("answers", (0, None))
        if active and _shared.fingerprint(answers[:length]) == earlier:
            message = answers[length:].strip() or answers
    fields = {**vars(event), "stop_hook_active": active, "last_assistant_message": message}
    outcome = hooks.dispatch(Stop(**fields))
    if outcome.blocked:
        with _shared.memory(hooks, event) as memory:
            memory.update(continuing=True, feedback=_shared.fingerprint(_feedback(outcome)))
            memory["answers"] = len(answers), _shared.fingerprint(answers)
    return outcome


def _feedback(outcome: Outcome) -> str:
    return _shared.paragraphs(_shared.objection(outcome), *outcome.context)


def reply(payload: Mapping[str, Any], event: Event, outcome: Outcome) -> Json:
    reason: str | None = None
    specific: Json = {}
    if isinstance(event, PreToolUse):
        reason, specific = _before_tool(payload, event, outcome)
    elif isinstance(event, ResultEvent):
        reason, specific = _after_tool(payload, event, outcome)
    elif outcome.blocked:
        reason = _feedback(outcome) if isinstance(event, Stop) else outcome.reason
    elif isinstance(event, SessionStart | UserPromptSubmit):
        specific = {"additionalContext": _feedback(outcome)}
    top = {"systemMessage": _shared.for_the_person(outcome), "decision": reason and "deny", "reason": reason}
    return _shared.assemble(payload["hook_event_name"], top | _shared.halting(outcome), specific)


def _before_tool(payload: Mapping[str, Any], event: PreToolUse, outcome: Outcome) -> tuple[str | None, Json]:
    # Gemini has an undocumented "ask", but it overrides the person's deny rules and aborts a headless run.
    if outcome.blocked:
        return _shared.paragraphs(_shared.refusal(outcome, "Gemini CLI"), *outcome.context), {}
    if (tool_input := _shared.new_input(event, outcome)) is None:
        return None, {}
    if event.tool_name == "WebFetch":  # its URLs are somewhere in a prompt
        return _shared.try_again(event.tool_name, tool_input), {}
    _, renames = _TOOLS.get(payload["tool_name"], ("", {}))
    theirs = {ours: name for name, ours in renames.items()}
    tool_input = {theirs.get(key, key): value for key, value in tool_input.items()}
    if event.tool_name == "Bash" and (folder := payload["tool_input"].get("dir_path")):
        tool_input["dir_path"] = folder
    return None, {"tool_input": tool_input}


def _after_tool(payload: Mapping[str, Any], event: ResultEvent, outcome: Outcome) -> tuple[str | None, Json]:
    """A denial's reason takes the result's place. It is also the only way to add to a tool's error."""
    response, feedback = payload.get("tool_response") or {}, _feedback(outcome)
    if _shared.new_output(event, outcome) is None and not (feedback and response.get("error")):
        return None, {"additionalContext": feedback}
    output = _shared.paragraphs(outcome.output) or "(no output)"
    if "<untrusted_context" in str(response.get("llmContent")):  # keep its warning to the model
        escaped = output.replace("</untrusted_context>", "&lt;/untrusted_context&gt;")
        output = f"<untrusted_context>\n{escaped}\n</untrusted_context>"
    return _shared.paragraphs(output, feedback), {}

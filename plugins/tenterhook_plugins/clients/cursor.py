"""Speaks Cursor's hook protocol. Cursor needs an account, so this follows its documentation alone."""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tenterhook import (
    Event,
    Hooks,
    Outcome,
    PostToolUse,
    PostToolUseFailure,
    PreCompact,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    SubagentStart,
    SubagentStop,
    ToolEvent,
    UserPromptSubmit,
    printable,
)
from tenterhook.files import canonical
from tenterhook.hosts import Answer, Client, Folders, Traits
from tenterhook.hosts.install import Entry, Finding, Installer

from ._common import (
    US,
    Json,
    Proceed,
    hold_notes,
    release_notes,
    rename_fields,
    restore_fields,
    skip_follow_up,
)

_MCP = "MCP:"
_NAMES = {"Shell": "Bash", "Task": "Agent", "Delete": "Write", "ReadFile": "Read"}
_FOLDER_FIELDS = ("working_directory", "cwd")
# Its fields that have another name here. Its manual does not list them all, so both spellings are read.
_RENAMES = {
    "Read": {"path": "file_path"},
    "Write": {"path": "file_path", "contents": "content"},
    "Grep": {"file_path": "path"},
}
_MANAGED = "/Library/Application Support/Cursor" if sys.platform == "darwin" else "/etc/cursor"
_LIMITS = "Cursor lets no hook redact a command's output or a file's text."


class Cursor(Client):
    name, title, program = "cursor", "Cursor", "cursor"
    verified = False
    installer = "tenterhook_plugins.clients.cursor:CursorInstaller"
    user_settings, project_settings = "~/.cursor/hooks.json", ".cursor/hooks.json"
    # It accepts an "ask" before a tool, and does not enforce it.
    traits = Traits(shows_calls=True, describes_project=True, hook_folder=".cursor")
    events: Mapping[str, type[Event]] = {
        "sessionStart": SessionStart,
        "beforeSubmitPrompt": UserPromptSubmit,
        "preToolUse": PreToolUse,
        "postToolUse": PostToolUse,
        "postToolUseFailure": PostToolUseFailure,
        "stop": Stop,
        "sessionEnd": SessionEnd,
        "subagentStart": SubagentStart,
        "subagentStop": SubagentStop,
        "preCompact": PreCompact,
    }

    def recognizes(self, payload: Json) -> bool:
        return "cursor_version" in payload

    def project_dir(self, payload: Json, environ: Mapping[str, str], directory: str) -> str | None:
        # It starts the person's own hooks in ~/.cursor, so `directory` tells nothing.
        roots = payload.get("workspace_roots")
        return roots[0] if isinstance(roots, list) and roots else environ.get("CURSOR_PROJECT_DIR")

    def read(self, payload: Json, **known: Any) -> list[Event]:
        kind = self.events[payload["hook_event_name"]]
        known["session_id"] = payload.get("conversation_id") or payload.get("session_id")
        known["cwd"] = os.path.join(known.get("project_dir") or "", payload.get("cwd") or "")
        if kind in (SubagentStart, SubagentStop):
            known |= {"agent_id": payload.get("subagent_id"), "agent_type": payload.get("subagent_type")}
        if kind in (Stop, SubagentStop):
            if payload.get("status") in ("aborted", "error"):
                return []  # the agent did not choose to stop
            known["stop_hook_active"] = bool(payload.get("loop_count"))
            known["last_assistant_message"] = payload.get("summary")
        if issubclass(kind, ToolEvent):
            if payload.get("failure_type") == "permission_denied":
                return []  # the call never ran
            tool, tool_input, folder = _as_our_call(payload)
            known |= {"tool_name": tool, "tool_input": tool_input, "cwd": os.path.join(known["cwd"], folder)}
            if kind is not PreToolUse:
                kind, result = _result_event(payload)
                known |= {**result, "duration_ms": payload.get("duration")}
                known["replaceable"] = kind is PostToolUse and payload["tool_name"].startswith(_MCP)
        return [self.build(kind, payload, **known)]

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        # A deletion only stands for a `Write`, so it could not carry one out.
        return payload["tool_name"] != "Delete" and not (answer.new_input or {}).get("deletes")

    def dispatch(self, hooks: Hooks, event: Event, proceed: Proceed) -> Outcome:
        """Hold the context for a prompt or a call until the next result, the only place for it."""
        outcome = skip_follow_up(self, hooks, event, proceed)
        if isinstance(event, PostToolUse | PostToolUseFailure):
            return release_notes(self, hooks, event, "context", outcome)
        if isinstance(event, UserPromptSubmit | PreToolUse) and not outcome.blocked:
            # Our own "Make the approved call again" would come after that call.
            hold_notes(self, hooks, event, "context", (note for note in outcome.context if note.plugin != US))
        return outcome

    def reply(self, payload: Json, answer: Answer) -> Json:
        """Always print something, since it takes silence for a failure."""
        event, refusal = answer.event, answer.reason
        shown = [answer.message, *(printable(f"[{US}] {text}") for text in self.shortfalls(answer))]
        reply: Json = {}
        if isinstance(event, PreToolUse):
            reply = _permission(payload, answer)
            shown.insert(0, refusal and printable(refusal))
        elif isinstance(event, UserPromptSubmit):
            reply = {"continue": not refusal}
            shown.insert(0, refusal and printable(refusal))
        elif isinstance(event, PostToolUse | PostToolUseFailure):
            reply = {"additional_context": answer.feedback}
            if answer.new_output is not None and not answer.is_unreplaced:
                reply["updated_mcp_tool_output"] = _mcp_result(answer)
        elif isinstance(event, Stop | SubagentStop) and refusal:
            reply = {"followup_message": answer.feedback}
        elif isinstance(event, SessionStart):
            reply = {"additional_context": answer.context}
        reply["user_message"] = "\n".join(filter(None, shown)) or None
        return {key: value for key, value in reply.items() if value is not None}

    def folders(self, project_dir: str) -> Folders:
        return Folders(
            guarded_names=(self.project_settings, ".cursor/mcp.json", "cursor/hooks.json"),
            scratch=(canonical(os.path.expanduser("~/.cursor/plans")) + "/",),
        )


def _permission(payload: Json, answer: Answer) -> Json:
    if answer.reason:
        return {"permission": "deny", "agent_message": answer.feedback}
    if answer.new_input is not None:  # it is documented only beside a permission
        return {"permission": "allow", "updated_input": _as_its_input(payload, answer.new_input)}
    return {"permission": "allow"} if answer.outcome.decision == "allow" else {}


def _mcp_result(answer: Answer) -> Json:
    """Return the new result as an object, as Cursor needs it."""
    if isinstance(response := answer.outcome.tool_response, dict):
        return response
    return {"content": [{"type": "text", "text": answer.new_output}]}


# Its tools and results


def _as_our_call(payload: Json) -> tuple[str, Json, str]:
    """Return the tool, its input, and the folder that it names to run in, if any."""
    name, given = payload.get("tool_name"), _parsed(payload.get("tool_input"))
    if not (isinstance(name, str) and isinstance(given, dict)):
        raise TypeError("a call needs a tool_name, and an object as its tool_input.")
    if name.startswith(_MCP):
        return f"mcp__{payload.get('mcp_server_name') or 'unknown'}__{name.removeprefix(_MCP)}", given, ""
    tool: str = _NAMES.get(name, name)
    if tool == "Bash":
        folder = next(filter(None, map(given.get, _FOLDER_FIELDS)), "")
        return tool, {key: value for key, value in given.items() if key not in _FOLDER_FIELDS}, folder
    # `deletes` means something to plugins, and nothing to Cursor.
    tool_input = rename_fields(given, _renames(tool, given), ("deletes",) if tool == "Write" else ())
    if name == "Delete":
        tool_input |= {"content": "", "deletes": True}
    return tool, tool_input, ""


def _as_its_input(payload: Json, tool_input: Json) -> Json:
    name, given = payload["tool_name"], _parsed(payload["tool_input"])
    tool = _NAMES.get(name) or str(name)
    if tool == "Bash":
        return tool_input | {key: given[key] for key in _FOLDER_FIELDS if key in given}
    return restore_fields(tool_input, _renames(tool, given))


def _result_event(payload: Json) -> tuple[type[Event], Json]:
    """Return the kind of event, and its fields."""
    if payload["hook_event_name"] == "postToolUseFailure":
        is_timeout = payload.get("failure_type") == "timeout"
        return PostToolUseFailure, {"error": payload.get("error_message"), "is_timeout": is_timeout}
    response = _parsed(payload.get("tool_output"))
    if payload["tool_name"] != "Shell" or not isinstance(response, dict):
        return PostToolUse, {"tool_response": response}
    text = "\n".join(str(response[key]) for key in ("output", "stdout", "stderr") if response.get(key))
    if response.get("exitCode"):
        return PostToolUseFailure, {"error": f"Exit code {response['exitCode']}\n{text}"}
    return PostToolUse, {"tool_response": response, "output": text or "(no output)"}


def _renames(tool: str, given: Json) -> dict[str, str]:
    return {its: ours for its, ours in _RENAMES.get(tool, {}).items() if its in given and ours not in given}


def _parsed(value: object) -> Any:
    """Parse an object that arrived as its JSON."""
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return value
    try:
        return json.loads(value)
    except ValueError:
        return value


# Its settings


class CursorInstaller(Installer):
    grouped = False
    required = {"version": 1}  # noqa: RUF012
    project_variables = ("CURSOR_PROJECT_DIR",)

    def sources(self) -> dict[str, str]:
        return {**super().sources(), f"{_MANAGED}/hooks.json": "system"}

    def handler(self, entry: Entry) -> Json:
        handler = super().handler(entry)
        del handler["type"]
        if entry.guards:
            # Silence would block, and a shared entry passes a prompt in silence where we are absent.
            handler["failClosed"] = not (entry.shared and entry.event == "beforeSubmitPrompt")
        if entry.event in ("stop", "subagentStop"):
            handler["loop_limit"] = None  # `max_continuations` is the cap
        return handler

    def advice(self, scope: str) -> list[str]:
        lines = [_LIMITS, *super().advice(scope)]
        if scope != "user":
            lines.append("Cursor reads the file only in a workspace that you have told it to trust.")
        return lines

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        for path in dict.fromkeys(entry.path for entry in entries):
            if self.setting(path, "version") != 1:
                yield Finding("problem", f'{path} needs "version": 1.')
        for entry in entries:
            if entry.event == "preToolUse" and entry.listing and not entry.listing.handler.get("failClosed"):
                yield Finding(
                    "warning",
                    f"{entry.path} lacks failClosed, so Cursor runs a call when our command cannot start.",
                )

    def probe(self, session_id: str) -> Json:
        own = {"conversation_id": session_id, "workspace_roots": [os.getcwd()], "tool_name": "Shell"}
        return super().probe(session_id) | own

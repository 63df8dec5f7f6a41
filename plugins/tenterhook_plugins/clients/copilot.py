"""Speaks the hook protocol of GitHub Copilot: its CLI, and VS Code, which reads the same files.

A payload has two spellings. An event that is registered as `PreToolUse` has snake_case fields, and one
registered as `preToolUse` has camelCase fields and no name. A few events are always sent in the second way.
"""

import codecs
import glob
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote, urlsplit

from tenterhook import (
    Event,
    Hooks,
    Outcome,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    SessionStart,
    Stop,
    SubagentStop,
    TenterhookError,
    ToolEvent,
    UserPromptSubmit,
    printable,
)
from tenterhook.files import canonical, read_json
from tenterhook.hosts import Answer, ClaudeLike, ExitReply, Folders, Traits
from tenterhook.hosts.install import Entry, Finding, Installer

from ._common import (
    CLAUDE_EVENTS,
    PLUGIN_ONLY_FIELDS,
    Json,
    Proceed,
    ToolTable,
    last_records,
    nested,
    project_root,
    rename_fields,
    restore_fields,
    skip_follow_up,
)
from ._edits import Editor, copilot_edit, edited_by
from ._patch import Dialect, patch_calls

_PROJECT_HOOKS = ".github/hooks"
_PROJECT_SETTINGS = (".github/copilot/settings.json", ".github/copilot/settings.local.json")
_USER_SETTINGS = ("settings.json", "config.json")
_PROJECT_SERVERS = (".mcp.json", ".github/mcp.json")
_USER_SERVERS = "mcp-config.json"
_SCRATCH = ("plan.md", "files/", "research/")
_POLICIES = "/etc/github-copilot/policy.d"
_CLAUDE_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")  # which it heeds too

_ENDED_COMMAND = r"<shellId: [^\n]* completed with exit code (-?\d{1,10})>"
_MAX_WAIT_SECONDS = 3.0
# The first of these that a nameless payload has tells its event.
_EVENTS_BY_FIELDS = {
    "toolResult": "PostToolUse",
    "toolName error": "PostToolUseFailure",
    "toolName": "PreToolUse",
    "agentName stopReason": "SubagentStop",
    "agentName": "SubagentStart",
    "stopReason": "Stop",
    "prompt": "UserPromptSubmit",
    "source": "SessionStart",
    "trigger": "PreCompact",
    "reason": "SessionEnd",
}

# Copilot CLI also sends each of these under our name.
_CLI_TOOLS: ToolTable = {
    "bash": ("Bash", {}),
    "powershell": ("PowerShell", {}),
    "view": ("Read", {"path": "file_path"}),
    "create": ("Write", {"path": "file_path", "file_text": "content"}),
    "edit": ("Edit", {"path": "file_path", "old_str": "old_string", "new_str": "new_string"}),
    "grep": ("Grep", {}),
    "rg": ("Grep", {}),
    "glob": ("Glob", {}),
    "web_fetch": ("WebFetch", {}),
    "web_search": ("WebSearch", {}),
    "task": ("Agent", {"agent_type": "subagent_type"}),
}
_CLI_TOOLS |= {tool[0]: tool for tool in _CLI_TOOLS.values()}

_FILE = {"filePath": "file_path"}
_REPLACEMENT = {**_FILE, "oldString": "old_string", "newString": "new_string"}
_VS_CODE_TOOLS: ToolTable = {
    "run_in_terminal": ("Bash", {"explanation": "description", "isBackground": "run_in_background"}),
    "send_to_terminal": ("Bash", {}),
    "create_and_run_task": ("Bash", {}),
    "read_file": ("Read", {**_FILE, "startLine": "offset"}),
    "view_image": ("Read", _FILE),
    "create_file": ("Write", _FILE),
    "replace_string_in_file": ("Edit", _REPLACEMENT),
    "multi_replace_string_in_file": ("Edit", _REPLACEMENT),
    "insert_edit_into_file": ("Edit", {**_FILE, "code": "new_string"}),
    "editFiles": ("Edit", {}),
    "edit_notebook_file": ("NotebookEdit", {"filePath": "notebook_path", "newCode": "new_source"}),
    "grep_search": ("Grep", {"query": "pattern", "includePattern": "glob"}),
    "file_search": ("Glob", {"query": "pattern"}),
    "fetch_webpage": ("WebFetch", {"query": "prompt"}),
    "runSubagent": ("Agent", {"agentName": "subagent_type"}),
}
# A field that lists several places, and ours for one of them.
_LISTS = {"Grep": ("paths", "path"), "Glob": ("paths", "path"), "WebFetch": ("urls", "url")}
_EDITORS: dict[str, Editor] = {
    "edit": copilot_edit,
    "Edit": copilot_edit,
    "multi_replace_string_in_file": lambda given, text: None,  # each event has only one of its edits
}
_PATH_FIELDS = ("file_path", "notebook_path")


class Copilot(ClaudeLike):
    name, title, program = "copilot", "Copilot", "copilot"
    installer = "tenterhook_plugins.clients.copilot:CopilotInstaller"
    traits = Traits(can_ask=True, shows_calls=True, describes_project=True)
    events = CLAUDE_EVENTS
    max_context = 10_240  # after a tool
    event_variables = ("COPILOT_HOOK_DIR",)  # the folder of the entry's own file

    def recognizes(self, payload: Json) -> bool:
        is_stamped = "timestamp" in payload and "permission_mode" not in payload
        return is_stamped and str(self.event_name(payload)) in self.events

    def event_name(self, payload: Json) -> object:
        if "hook_event_name" in payload:
            return payload["hook_event_name"]
        if isinstance(name := payload.get("hookName"), str):
            return name[:1].upper() + name[1:]
        for keys, name in _EVENTS_BY_FIELDS.items():
            if all(key in payload for key in keys.split()):
                return name
        return None

    def project_dir(self, payload: Json, environ: Mapping[str, str], directory: str) -> str | None:
        return environ.get("COPILOT_PROJECT_DIR") or environ.get("CLAUDE_PROJECT_DIR")

    def read(self, payload: Json, **known: Any) -> list[Event]:
        kind, fields = self.events[str(self.event_name(payload))], _fields_of(payload)
        if fields.get("agent_id") and fields["agent_id"] == fields.get("session_id"):
            if kind is Stop:
                return []  # a SubagentStop follows
            known["session_id"] = fields.get("parent_agent_id") or fields["session_id"]
        if kind is Stop and fields.get("transcript_path") and not fields.get("last_assistant_message"):
            when = _milliseconds(fields.get("timestamp")) if _is_cli(payload) else None
            known["last_assistant_message"] = _last_message(fields["transcript_path"], when)
        if kind is SessionStart and fields.get("source") == "new":
            known["source"] = "startup"
        if kind is PostToolUse and (text := _result_text(fields)) is not None:
            known["exit_code"] = code = _exit_code(fields, text)
            known["error" if code else "tool_response"] = text
            kind = PostToolUseFailure if code else kind
        if kind in (PostToolUse, PostToolUseFailure):
            known["replaceable"] = "tool_result" in fields
        if not issubclass(kind, ToolEvent):
            return [self.build(kind, fields, **known)]
        if kind is PermissionRequest:  # which may be about a path or a URL, and no tool's input
            fields["tool_input"] = fields.get("tool_input") or {}
        cwd = os.path.abspath(fields.get("cwd") or "")
        project_dir = known.get("project_dir") or cwd
        if not isinstance(fields.get("tool_name"), str):
            raise TypeError(f"{kind.__name__} needs tool_name.")
        name, given = fields["tool_name"], fields.get("tool_input")
        if (patch := _patch_in(name, given)) is not None:
            whole = cast(ToolEvent, self.build(kind, fields, **known, tool_input={}))
            return [*patch_calls(whole, patch, partial(_path_of, cwd=cwd), Dialect(fits_in=True))]
        editors = {"Edit": _EDITORS[name]} if name in _EDITORS else {}
        return [
            edited_by(self.build(kind, fields, **known, tool_name=tool, tool_input=tool_input), editors)
            for tool, tool_input in _as_our_calls(name, given, cwd, project_dir)
        ]

    def identity(self, payload: Json, answer: Answer | None = None) -> bytes | None:
        # It runs hooks in turn, and gives each the call or result as the one before has left it.
        fields = _fields_of(payload)
        if "tool_name" not in fields or "tool_use_id" in fields:
            return None
        tool_input, text = fields.get("tool_input"), _result_text(fields)
        if answer is not None and answer.new_input is not None and not answer.reason:
            tool_input = _as_its_input(fields["tool_name"], answer.new_input)
        if answer is not None and text is not None:
            text = answer.new_output or text
        when = _milliseconds(fields.get("timestamp"))
        place = [fields.get(name) for name in ("session_id", "agent_id", "cwd")]
        call = [_our_name(fields["tool_name"]), tool_input, text, fields.get("error")]
        return json.dumps([self.event_name(payload), when, *place, *call], sort_keys=True).encode()

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        # A question drops the rewrite: it shows the original call, and a yes runs that.
        return answer.outcome.decision != "ask" and _takes_rewrite(_fields_of(payload))

    def veto(self, payload: Json, answer: Answer) -> str | None:
        # The CLI can replace a prompt, and VS Code cannot.
        return None if _is_cli(payload) and answer.outcome.prompt else super().veto(payload, answer)

    def dispatch(self, hooks: Hooks, event: Event, proceed: Proceed) -> Outcome:
        if isinstance(event, PermissionRequest) and not hooks.implements("permission_request"):
            return Outcome()  # it comes even when nobody would be asked, so observers would count calls twice
        return skip_follow_up(self, hooks, event, proceed)

    def context_size(self, answer: Answer) -> int:
        return len(answer.feedback or "") if isinstance(answer.event, PostToolUse | PostToolUseFailure) else 0

    def reply(self, payload: Json, answer: Answer) -> Json | ExitReply | None:
        reply = self.json_reply(payload, answer)
        if "systemMessage" not in reply:
            return reply or None
        # The CLI shows a notice only as a line of progress, which it takes out before it reads the rest.
        progress = {"type": "progress", "message": reply["systemMessage"]}
        if len(reply) == 1:
            return reply | progress
        if answer.event.dry_run or not _is_cli(payload):  # `doctor` and VS Code read one document
            return reply
        return ExitReply("", 0, "\n".join(json.dumps(line, ensure_ascii=False) for line in (progress, reply)))

    def parts(self, payload: Json, answer: Answer) -> tuple[Json, Json]:
        # The CLI reads most fields at the top, and VS Code in `hookSpecificOutput`. Each skips the rest.
        top, specific = super().parts(payload, answer)
        event, outcome, fields = answer.event, answer.outcome, _fields_of(payload)
        if isinstance(event, PermissionRequest):
            top |= specific.pop("decision") or {}
        elif isinstance(event, PreToolUse):
            if specific.get("updatedInput") is not None:
                specific["updatedInput"] = _as_its_input(fields["tool_name"], specific["updatedInput"])
            top |= {key: specific[key] for key in ("permissionDecision", "permissionDecisionReason")}
        elif isinstance(event, PostToolUse | PostToolUseFailure):
            # A block's reason would take the result's place, so an objection travels as context.
            top |= {"decision": None, "reason": None, **_replacement(answer)}
            specific = {"additionalContext": answer.feedback}
        elif isinstance(event, Stop | SubagentStop):
            specific = {key: top.get(key) for key in ("decision", "reason")}
        elif isinstance(event, UserPromptSubmit) and answer.reason:
            top |= {"continue": False, "stopReason": printable(answer.reason)}
        elif isinstance(event, UserPromptSubmit) and outcome.prompt != event.prompt:
            top["modifiedPrompt"] = outcome.prompt
        return top | {"additionalContext": specific.get("additionalContext")}, specific

    def folders(self, project_dir: str) -> Folders:
        own = _user_folder()
        real = canonical(own)
        return Folders(
            guarded_names=(
                f"{_PROJECT_HOOKS}/",
                *_PROJECT_SETTINGS,
                *_PROJECT_SERVERS,
                "github-copilot/policy.d/",
            ),
            guarded=(
                *(f"{own}/{name}" for name in ("hooks/", *_USER_SETTINGS, _USER_SERVERS)),
                os.path.expanduser("~/.copilot/hooks/"),  # where VS Code looks, whatever COPILOT_HOME says
            ),
            scratch=tuple(f"{real}/session-state/*/{name}" for name in _SCRATCH),
        )


def _result_text(fields: Json) -> str | None:
    """Return the text of a result that can be replaced."""
    result = fields.get("tool_result")
    return None if result is None else str(result.get("text_result_for_llm") or "")


def _exit_code(fields: Json, text: str) -> int | None:
    """Read a command's status in the line that the CLI puts after its output."""
    is_shell = str(fields.get("tool_name")).lower().endswith(("bash", "powershell"))
    ended = re.fullmatch(_ENDED_COMMAND, text.rstrip().rpartition("\n")[2])
    return int(ended[1]) if is_shell and ended else None


def _replacement(answer: Answer) -> Json:
    if answer.new_output is None or answer.is_unreplaced:
        return {}
    return {"modifiedResult": {"resultType": "success", "textResultForLlm": answer.new_output}}


# Its payloads


def _is_cli(payload: Json) -> bool:
    """Tell the CLI from VS Code, which has that variable too if the CLI started it."""
    is_vs_code = "tool_use_id" in payload or ("transcript_path" in payload and "stop_reason" not in payload)
    return bool(os.environ.get("COPILOT_CLI")) and not is_vs_code


def _fields_of(payload: Json) -> Json:
    """Return a payload of either spelling in snake_case."""
    fields = _snake_case(payload)
    if "tool_args" in fields:
        fields["tool_input"] = fields.pop("tool_args")
    if isinstance(fields.get("tool_input"), str):
        with suppress(ValueError):  # a patch is no JSON
            fields["tool_input"] = json.loads(fields["tool_input"])
    if isinstance(fields.get("tool_result"), dict):
        fields["tool_result"] = _snake_case(fields["tool_result"])
    return fields


def _milliseconds(timestamp: object) -> object:
    """Convert a time in either spelling to a number."""
    try:
        return round(datetime.fromisoformat(str(timestamp)).timestamp() * 1000)
    except ValueError:
        return timestamp


def _snake_case(fields: Json) -> Json:
    return {re.sub("[A-Z]", r"_\g<0>", name).lower(): value for name, value in fields.items()}


def _last_message(path: str, stopped_at: object = None) -> str:
    """Read what the model said last, which a stop's payload leaves out.

    The CLI writes its transcript late, so this waits until it holds `stopped_at`, the stop's time.
    """
    awaited = f'"timestamp":{stopped_at}' if stopped_at else ""
    for record in last_records(path, '"assistant.message"', awaited=awaited, seconds=_MAX_WAIT_SECONDS):
        if nested(record, "type") == "assistant.message":
            return str(nested(record, "data", "content") or "")
    return ""


# Its tools


def _as_our_calls(name: str, given: object, cwd: str, project_dir: str) -> list[tuple[str, Json]]:
    if not isinstance(given, dict):
        raise TypeError(f"the input of {name} must be a JSON object.")
    if (known := _CLI_TOOLS.get(name) or _VS_CODE_TOOLS.get(name)) is None:
        return [(_mcp_name(name, project_dir) or name, given)]
    tool, renames = known
    if name in _CLI_TOOLS and (given.get("mode") == "async" or given.get("detach")):
        given = {**given, "run_in_background": True}  # its result comes while it runs
    inputs = []
    for part in _split_input(name, tool, given):
        # A field that has our name counts only where its own is absent.
        present = {its: ours for its, ours in renames.items() if its in part}
        inputs.append(rename_fields(part, present, PLUGIN_ONLY_FIELDS))
    return [(tool, _located(tool_input, cwd)) for tool_input in inputs]


def _our_name(name: str) -> str:
    """Return our name, the same for both of the CLI's spellings of a tool."""
    return "Edit" if name == "apply_patch" else _CLI_TOOLS.get(name, (name,))[0]


def _takes_rewrite(fields: Json) -> bool:
    """Say whether a rewrite is safe. VS Code runs the original if one does not fit its tool."""
    name = fields["tool_name"]
    is_vs_code = name in _VS_CODE_TOOLS or "tool_use_id" in fields
    return not is_vs_code and _patch_in(name, fields["tool_input"]) is None


def _as_its_input(name: str, tool_input: Json) -> Json:
    tool, renames = _CLI_TOOLS.get(name, ("", {}))
    tool_input = {key: value for key, value in tool_input.items() if key != "run_in_background"}
    return restore_fields(tool_input, {"paths": "path"} if tool in ("Grep", "Glob") else renames)


def _patch_in(name: str, given: object) -> str | None:
    if name not in ("Edit", "apply_patch"):
        return None
    if isinstance(given, dict) and (name == "apply_patch" or "path" not in given):
        given = given.get("input", given.get("patch"))
    if name == "apply_patch" and not isinstance(given, str):
        raise TypeError("apply_patch needs its patch as text.")
    return given if isinstance(given, str) else None


def _split_input(name: str, tool: str, given: Json) -> list[Json]:
    """Split an input into one for each file, folder or URL that a call names."""
    if name == "multi_replace_string_in_file":
        return list(given["replacements"]) or [{}]
    if name == "create_and_run_task":
        task = given["task"]
        return [{"command": " ".join([task["command"], *task.get("args", ())])}]
    many, one = ("files", "file_path") if name == "editFiles" else _LISTS.get(tool, ("", ""))
    if not (many and given.get(many)):
        return [given]
    places = given[many] if isinstance(given[many], list) else [given[many]]
    rest = {key: value for key, value in given.items() if key != many}
    return [{**rest, one: place} for place in places] + ([rest] if one in rest else [])


def _located(tool_input: Json, cwd: str) -> Json:
    located = dict(tool_input)
    for field in _PATH_FIELDS:
        if isinstance(path := located.get(field), str) and path:
            located[field] = _path_of(path, cwd)
    return located


def _path_of(path: str, cwd: str) -> str:
    if path.startswith("file://"):
        path = unquote(urlsplit(path).path)
    return os.path.join(cwd, os.path.expanduser(path))


def _mcp_name(name: str, project_dir: str) -> str | None:
    """Read VS Code's mcp_SERVER_TOOL, the CLI's SERVER-TOOL, or a permission request's SERVER/TOOL."""
    if parts := re.fullmatch("mcp_([^_]+)_(.+)", name) or re.fullmatch("(.+)/(.+)", name):
        return f"mcp__{parts[1]}__{parts[2]}"
    if "-" not in name:  # as in all of its own tools
        return None
    servers = [server for server in _mcp_servers(project_dir) if name.startswith(f"{server}-")]
    server = max(servers, key=len, default=name.partition("-")[0])
    return f"mcp__{server}__{name[len(server) + 1 :]}"


def _mcp_servers(project_dir: str) -> list[str]:
    names = ["github-mcp-server"]
    files = [os.path.join(project_dir, name) for name in _PROJECT_SERVERS]
    for path in [os.path.join(_user_folder(), _USER_SERVERS), *files]:
        with suppress(TenterhookError):
            settings = read_json(path)
            if isinstance(servers := settings.get("mcpServers", settings), dict):
                names += servers
    return names


# Its folders of hook files, in each of which we own one


class CopilotInstaller(Installer):
    grouped = False
    required = {"version": 1}  # noqa: RUF012
    project_variables = ("COPILOT_PROJECT_DIR",)

    def paths(self, scope: str) -> list[str]:
        return [os.path.join(_folder(scope), "tenterhook.json")]

    def sources(self) -> dict[str, str]:
        found = super().sources()
        for scope in ("project", "user", "system"):
            files = glob.glob(os.path.join(glob.escape(_folder(scope)), "*.json"))
            found |= dict.fromkeys([*sorted(files), *_settings(scope)], scope)
        return found

    def accepts_comments(self, path: str) -> bool:
        # Its settings may have them, unlike its hook files.
        return path in (*_settings("user"), *_settings("project"))

    def remove(self, path: str) -> dict[str, str | None]:
        changes = super().remove(path)
        text = changes.get(path)
        if text and json.loads(text) in (self.required, {**self.required, "hooks": {}}):
            changes[path] = None
        return changes

    def advice(self, scope: str) -> list[str]:
        lines = ["Restart any running Copilot CLI session. VS Code reads the same file, which is unverified."]
        if scope != "user":
            lines.append("Copilot CLI reads the file only in a folder that you have told it to trust.")
        return lines

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        sources = self.sources()
        files = [path for path in dict.fromkeys(each.path for each in entries) if sources[path] != "system"]
        if not files:
            return
        claude = [os.path.join(project_root(), name) for name in _CLAUDE_SETTINGS]
        for path in dict.fromkeys([*_settings("user"), *_settings("project"), *claude, *files]):
            if self.setting(path, "disableAllHooks") is True:
                yield Finding(
                    "problem", f"{path} sets disableAllHooks, which tells Copilot to skip our hooks."
                )
        for path in files:
            with open(path, "rb") as file:
                if file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
                    remedy = "`tenterhook install copilot` removes it."
                    yield Finding("problem", f"Copilot CLI drops {path} for its byte-order mark. {remedy}")
            if sources[path] == "project" and not self._trusts(canonical(".")):
                yield Finding("warning", f"Copilot CLI skips {path} until you tell it to trust this folder.")

    def _trusts(self, folder: str) -> bool:
        if os.environ.get("COPILOT_ALLOW_ALL") == "true":
            return True
        lists = [self.setting(path, "trustedFolders") for path in _settings("user")]
        trusted = [canonical(str(each)) for names in lists if isinstance(names, list) for each in names]
        return any(map(Path(folder).is_relative_to, trusted))


def _folder(scope: str) -> str:
    if scope == "user":
        return os.path.join(_user_folder(), "hooks")
    return _POLICIES if scope == "system" else os.path.join(project_root(), _PROJECT_HOOKS)


def _settings(scope: str) -> list[str]:
    if scope == "user":
        return [os.path.join(_user_folder(), name) for name in _USER_SETTINGS]
    return [os.path.join(project_root(), name) for name in _PROJECT_SETTINGS] if scope == "project" else []


def _user_folder() -> str:
    return os.path.abspath(os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot"))

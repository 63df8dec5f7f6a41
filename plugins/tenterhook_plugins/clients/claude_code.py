"""Claude Code's hook protocol, which the Claude Agent SDK speaks too."""

from __future__ import annotations

import glob
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tenterhook._events import (
    Event,
    Notification,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    PreCompact,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    SubagentStart,
    SubagentStop,
    UserPromptSubmit,
)
from tenterhook._outcome import Note, Outcome
from tenterhook._record import field_types
from tenterhook._trust import is_trusted
from tenterhook.files import canonical
from tenterhook.hosts._client import US, Answer, ClaudeLike, Folders, Json, Traits, with_notes
from tenterhook.hosts.install import Entry, Finding, Installer, listings

# Where Claude Code keeps its settings, plans and memories, and which folders it counts as workspace.

_FILES = ("settings.json", "settings.local.json")
_MANAGED = ("/etc/claude-code/", "/Library/Application Support/ClaudeCode/")
_GUARDED_NAMES = (
    *(f".claude/{name}" for name in _FILES),
    ".mcp.json",
    "claude-code/managed-settings.json",
    "claude-code/managed-settings.d/",
    "claudecode/managed-settings.json",
    "claudecode/managed-settings.d/",
)


def user_folder() -> str:
    return os.path.abspath(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))


def folders(project_dir: str) -> Folders:
    own = canonical(user_folder())
    users = _read(os.path.join(own, "settings.json"))
    scratch = [f"{own}/plans/", f"{own}/projects/*/memory/", f"{own}/agent-memory/"]
    scratch += (f"{path}/" for path in _resolved([users.get("autoMemoryDirectory")], project_dir))
    workspaces = _added(users, project_dir)
    home = canonical(os.path.expanduser("~"))
    for name in _FILES:
        # A project's settings could switch our hook off, so they need no trust to name another project.
        for path in _added(_read(os.path.join(project_dir, ".claude", name)), project_dir):
            is_personal = os.path.commonpath([home, path]) == path or path.startswith(f"{home}/.")
            if not is_personal or is_trusted(project_dir):
                workspaces.append(path)
    return Folders(
        guarded_names=_GUARDED_NAMES,
        guarded=(*(os.path.join(user_folder(), name) for name in _FILES), *_MANAGED),
        scratch=tuple(scratch),
        workspaces=tuple(workspaces),
    )


def _added(settings: dict[str, Any], project_dir: str) -> list[str]:
    permissions = settings.get("permissions")
    names = permissions.get("additionalDirectories") if isinstance(permissions, dict) else None
    return _resolved(names, project_dir) if isinstance(names, list) else []


def _resolved(names: list[Any], project_dir: str) -> list[str]:
    paths = []
    for name in names:
        if isinstance(name, str) and name:
            with suppress(ValueError):  # no path can hold a NUL, or what the locale cannot spell
                paths.append(canonical(os.path.join(project_dir, os.path.expanduser(name))))
    return paths


def _read(path: str) -> dict[str, Any]:
    """A file that Claude Code could not read adds no folder there either."""
    if not os.path.isfile(path):
        return {}
    try:
        with open(path, "rb") as file:
            settings = json.load(file)
    except (OSError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}


# Where the text is in each of Claude Code's results, and how new text goes back into them.
#
# Claude Code checks a replacement against the tool's schema, and shows the model the original if it misfits.

_TEXT_KEYS = ("content", "output", "result", "stdout", "text")
# Keys whose values the schemas restrict to a few words.
_LABEL_KEYS = {"action", "exitMeaning", "kind", "mode", "outcome", "role", "status", "type", "unanswered"}
_LABEL_KEYS |= {"cell_type", "media_type", "mediaType", "mimeType", "old_cell_type", "taskType"}
_SHELLS = ("Bash", "PowerShell")


def fields(tool: object, response: Any) -> Json:
    """The event's `output` and `output_size`. Without them, the whole response is read."""
    if not isinstance(response, dict):
        return {}
    if tool in _SHELLS and "stdout" in response:
        stdout = "[image]" if response.get("isImage") is True else response["stdout"]
        text = "\n".join(filter(None, (stdout, response.get("stderr"))))
        if not text and response.get("structuredContent"):
            return {}
        return {"output": text, "output_size": response.get("persistedOutputSize")}
    if tool == "Read" and isinstance(file := response.get("file"), dict):
        if response.get("type") == "notebook":
            return {"output": json.dumps(_without_images(file.get("cells")), ensure_ascii=False)}
        return {"output": file.get("content")}
    if tool in ("Grep", "Glob") and "filenames" in response:
        return {"output": response.get("content") or "\n".join(response["filenames"])}
    return {}


def fitted(event: PostToolUse, output: str, reshaped: Any) -> Any:
    """The tool's response with `output` for its text. `reshaped` is the kernel's attempt at that."""
    tool, response = event.tool_name, event.tool_response
    if tool.startswith("mcp__") or not isinstance(response, dict):  # any shape will do
        return reshaped or output
    if tool in _SHELLS and "stdout" in response:
        kept = {key: value for key, value in response.items() if key != "structuredContent"}
        return {**kept, "stdout": output, "stderr": "", "isImage": False}
    if tool == "Read" and isinstance(file := response.get("file"), dict):
        if "content" not in file:  # a notebook or media, which text replaces
            lines, path = output.count("\n") + 1, event.tool_input.get("file_path", "")
            file = {"filePath": path, "numLines": lines, "startLine": 1, "totalLines": lines}
        return {"type": "text", "file": {**file, "content": output}}
    if tool in ("Grep", "Glob") and "filenames" in response:
        if response.get("content") or response.get("mode") in ("content", "count"):
            return {**response, "content": output, "filenames": []}
        return {**response, "filenames": output.split("\n"), "numFiles": response.get("numFiles") or 1}
    with suppress(RecursionError):
        if _has_shape(reshaped, response):
            return reshaped
        return _holding_only(output, response)
    return output


def _without_images(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "[image]" if key == "image_data" else _without_images(value[key]) for key in value}
    return [_without_images(item) for item in value] if isinstance(value, list) else value


def _has_shape(new: Any, old: Any, key: str = "") -> bool:
    """Whether a schema that took `old` takes `new`, as far as one example can tell."""
    if isinstance(old, dict) and isinstance(new, dict):
        names = filter(_is_name, old)
        return all(name in new and _has_shape(new[name], old[name], name) for name in names)
    if isinstance(old, list) and isinstance(new, list):
        return all(map(_has_shape, new, old))
    return new == old if _is_label(key, old) else type(new) is type(old)


def _holding_only(output: str, response: Json) -> Json:
    """A response of the same shape with `output` where a model will read it, and none of the old data."""
    slots = list(_slots(response))
    if not slots:
        return {**_blank(response), "output": output}
    # The first field for prose, or else the longest.
    path, _ = min(slots, key=lambda slot: (False, 0) if slot[0][-1] in _TEXT_KEYS else (True, -len(slot[1])))
    blank: Json = _blank(response)
    holder = blank
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = output
    return blank


def _slots(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], str]]:
    if isinstance(value, dict):
        for key in filter(_is_name, value):
            yield from _slots(value[key], (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _slots(item, (*path, index))
    elif isinstance(value, str) and not _is_label(path[-1], value):
        yield path, value


def _blank(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _blank(value[name], name) for name in value if _is_name(name)}
    if isinstance(value, list):
        return [_blank(item) for item in value]
    if isinstance(value, bool | None) or _is_label(key, value):
        return value
    return "" if isinstance(value, str) else 0


def _is_label(key: object, value: object) -> bool:
    is_word = isinstance(value, str) and bool(re.fullmatch("[a-z_/+-]{1,32}", value))
    return key == "filePath" or (key in _LABEL_KEYS and is_word)


def _is_name(key: str) -> bool:
    """Whether a key reads as a field's name, rather than as data such as a token or an address."""
    return len(key) <= 32 and bool(re.fullmatch(r"[^\W\d]+\d{0,3}[^\W\d]*", key))


# Claude Code's settings files.

_MANAGED_FILES = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
_WITHOUT_HOOKS = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")  # as --bare and --safe-mode
_STRICT_EVENTS = ("PreToolUse", "PreSkillShellCommand", "PermissionRequest")


class ClaudeCodeInstaller(Installer):
    project_variables = ("CLAUDE_PROJECT_DIR",)

    def paths(self, scope: str) -> list[str]:
        return [
            os.path.abspath(os.path.join(user_folder() if scope == "user" else ".claude", "settings.json"))
        ]

    def sources(self) -> dict[str, str]:
        managed = [os.path.join(user_folder(), "remote-settings.json")]  # its copy of what a server manages
        for folder in filter(None, (_MANAGED_FILES, os.environ.get("CLAUDE_CODE_MANAGED_SETTINGS_PATH"))):
            managed.append(os.path.join(folder, "managed-settings.json"))
            managed += sorted(glob.glob(os.path.join(glob.escape(folder), "managed-settings.d", "*.json")))
        local = os.path.abspath(".claude/settings.local.json")
        return {**super().sources(), local: "project", **dict.fromkeys(managed, "system")}

    def handler(self, entry: Entry) -> dict[str, Any]:
        return super().handler(entry) | ({"onFailure": "block"} if entry.guards else {})

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        if not entries:
            return
        sources = self.sources()
        is_managed = any(sources[entry.path] == "system" for entry in entries)
        for path, scope in sources.items():
            if self.setting(path, "disableAllHooks") is True and (scope == "system" or not is_managed):
                yield Finding("problem", f"{path} switches all hooks off.")
            if scope == "system" and not is_managed and (lock := self._lock(path)):
                yield Finding(
                    "problem",
                    f"{path} sets {lock}, so Claude Code skips the hooks in your and the project's settings. "
                    "Ask your administrator to add tenterhook's entries to the managed settings.",
                )
        if not is_managed:
            yield from self._variables()
        for path in dict.fromkeys(entry.path for entry in entries):
            if flaw := self._flaw(path):
                yield Finding("problem", f"Claude Code drops every hook in {path}: {flaw}")

    def _variables(self) -> Iterator[Finding]:
        for name in _WITHOUT_HOOKS:
            places = {path: self.setting(path, "env", name) for path in self.sources()}
            for place, value in {"the environment": os.environ.get(name), **places}.items():
                if str(value).lower() in ("1", "true", "yes", "on"):
                    yield Finding("problem", f"{name} is set in {place}, so Claude Code skips our hooks.")

    def _flaw(self, path: str) -> str | None:
        """One wrong value, even in a setting that has nothing to do with hooks, costs the whole file."""
        document = self.read(path)
        for event in _STRICT_EVENTS:
            if not _is_well_formed(document["hooks"].get(event, [])):
                return f"a {event} entry is malformed."
        return _ask_claude_code(path) if document.keys() - {"hooks"} else None

    def _lock(self, path: str) -> str | None:
        """The managed setting that shuts other files' hooks out."""
        if self.setting(path, "allowManagedHooksOnly") is True:
            return "allowManagedHooksOnly"
        locked = self.setting(path, "strictPluginOnlyCustomization")
        if locked is True or (isinstance(locked, list) and "hooks" in locked):
            return "strictPluginOnlyCustomization"
        return None


def _is_well_formed(groups: object) -> bool:
    skipped: list[str] = []
    for listing in listings({"hooks": {"PreToolUse": groups}}, skipped.append):
        handler = listing.handler
        if not (isinstance(listing.matcher, str) and isinstance(handler, dict) and "type" in handler):
            return False
        if not isinstance(handler.get("timeout", 1), int | float):
            return False
        if handler["type"] == "command" and listing.command is None:
            return False
    return not skipped


def _ask_claude_code(path: str) -> str | None:
    """Only it knows its schema. It gets a copy in an empty home, so that it trusts and starts nothing."""
    if (program := shutil.which("claude")) is None:
        return None
    with tempfile.TemporaryDirectory() as home:
        project = os.path.join(home, "project")
        os.makedirs(os.path.join(project, ".claude"))
        shutil.copyfile(path, os.path.join(project, ".claude/settings.json"))
        offline = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
        try:
            report = subprocess.run(
                [program, "doctor"],
                cwd=project,
                env={"PATH": os.environ.get("PATH", ""), "HOME": home, **offline},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=20,
            ).stdout.decode(errors="replace")
        except (OSError, subprocess.TimeoutExpired):
            return None
    flaws = re.findall(r"project/\.claude/settings\.json \u203a (.*)", report)
    return next((flaw for flaw in flaws if not re.search("skipped|ignored", flaw)), None)


# Claude Code's hook protocol, which the Claude Agent SDK speaks too.

if TYPE_CHECKING:
    from tenterhook._hooks import Hooks

__all__ = ["ClaudeCode"]

_SKILL = "PreSkillShellCommand"  # a shell command inside a skill, which a hook can only refuse
_TASK_NOTIFICATION = "<task-notification>"
_TRAITS = Traits(can_ask=True, shows_calls=True, describes_project=True, hook_folder=".claude")


class ClaudeCode(ClaudeLike):
    name, title, program = "claude-code", "Claude Code", "claude"
    installer = "tenterhook_plugins.clients.claude_code:ClaudeCodeInstaller"
    traits = _TRAITS.replace(runs_claude_hooks=True)
    embeddings: Mapping[str, Traits] = {"claude-agent-sdk": _TRAITS}
    imitated = True
    events: Mapping[str, type[Event]] = {
        "SessionStart": SessionStart,
        "UserPromptSubmit": UserPromptSubmit,
        "PreToolUse": PreToolUse,
        "PermissionRequest": PermissionRequest,
        "PostToolUse": PostToolUse,
        "PostToolUseFailure": PostToolUseFailure,
        "Stop": Stop,
        "SessionEnd": SessionEnd,
        _SKILL: PreToolUse,
        "SubagentStart": SubagentStart,
        "SubagentStop": SubagentStop,
        "PreCompact": PreCompact,
        "Notification": Notification,
    }
    later_events = (_SKILL, "SubagentStart", "SubagentStop", "PreCompact", "Notification")
    event_variables = (
        "CLAUDE_ENV_FILE",
        "CLAUDE_EFFORT",
        "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN",
    )

    def recognizes(self, payload: Json) -> bool:
        """An imitator gives itself away by a field of its own. Without one, no other client need load."""
        if "prompt_id" in payload:
            return True
        return payload.keys() <= {"model"}.union(*map(field_types, self.events.values()))

    def project_dir(self, payload: Json, environ: Mapping[str, str], directory: str) -> str | None:
        return environ.get("CLAUDE_PROJECT_DIR")  # the hook's directory follows the agent's `cd`

    def read(self, payload: Json, **known: Any) -> list[Event]:
        kind, tool = self.events[payload["hook_event_name"]], payload.get("tool_name")
        if tool == "Monitor" and "command" in (payload.get("tool_input") or ()):
            known["tool_name"] = "Bash"  # it runs a shell command too
        if kind is PostToolUse:
            known |= fields(tool, payload.get("tool_response"))
        elif kind is UserPromptSubmit and str(payload.get("prompt")).startswith(_TASK_NOTIFICATION):
            known["source"] = "task_notification"
        return [self.build(kind, payload, **known)]

    def can_ask(self, payload: Json) -> bool:
        return self.event_name(payload) != _SKILL

    def veto(self, payload: Json, answer: Answer) -> str | None:
        if self.event_name(payload) == _SKILL and answer.new_input is not None:
            return "A plugin rewrote this command, but a skill's command can only run as it is written."
        return super().veto(payload, answer)

    def dispatch(self, hooks: Hooks, event: Event, proceed: Callable[[Event], Outcome]) -> Outcome:
        if isinstance(event, SubagentStop) and event.agent_type == "":
            return Outcome()  # the client's own errand, such as writing a summary
        if (result := self.result_in(event)) is not None and hooks.implements("rewrite_output"):
            screened = Answer(result, proceed(result))
            return self.rejection(screened) or with_notes(proceed(event), *screened.outcome.notes)
        if not (isinstance(event, PreToolUse | PermissionRequest) and hooks.implements("permission_request")):
            return proceed(event)
        # The client may follow our question with a PermissionRequest, which plugins have already seen.
        if isinstance(event, PermissionRequest):
            with self.memory(hooks, event) as memory:
                is_our_question = memory.pop(self.fingerprint(event.tool_name, event.tool_input), False)
            return Outcome() if is_our_question else proceed(event)
        outcome = proceed(event)
        call = self.fingerprint(event.tool_name, outcome.tool_input)
        with self.memory(hooks, event) as memory:
            memory.pop(call, None)
            if outcome.decision == "ask":
                memory[call] = True
        return outcome

    def result_in(self, event: Event) -> Event | None:
        """What a monitor or a background subagent prints arrives as a prompt. This is it as a result."""
        if not (isinstance(event, UserPromptSubmit) and event.source == "task_notification"):
            return None
        for tag, tool in (("<event>", "Monitor"), ("<result>", "Agent")):
            if tag in event.prompt:
                shared = {name: getattr(event, name) for name in Event.__annotations__}
                return PostToolUse(**shared, tool_name=tool, output=event.prompt)
        return None

    def rejection(self, screened: Answer) -> Outcome | None:
        """The prompt's outcome, if a plugin rewrote the result in it. Claude Code cannot replace a prompt."""
        if screened.new_output is None:
            return None
        reason = (
            "A plugin rewrote a background task's output, which Claude Code cannot replace. "
            f"The model does not get it:\n{screened.new_output}"
        )
        return Outcome(decision="block", reason=reason, plugin=US, notes=screened.outcome.notes)

    def parts(self, payload: Json, answer: Answer) -> tuple[Json, Json]:
        event, outcome = answer.event, answer.outcome
        if self.event_name(payload) == _SKILL:
            refusal = answer.reason or self.veto(payload, answer)
            top, _ = super().parts(payload, answer)
            return top, {"permissionDecision": refusal and "deny", "permissionDecisionReason": refusal}
        if isinstance(event, UserPromptSubmit) and event.host == self.name:  # which shows the reason itself
            outcome = outcome.replace(notes=tuple(note for note in outcome.notes if note != outcome.reason))
        outcome = with_notes(outcome, *(Note(text, "error", US) for text in self.shortfalls(answer)))
        top, specific = super().parts(payload, Answer(event, outcome))
        if (output := specific.pop("updatedToolOutput", None)) and isinstance(event, PostToolUse):
            specific["updatedToolOutput"] = fitted(event, output, outcome.tool_response)
        if isinstance(event, UserPromptSubmit) and answer.reason and event.source != "user":
            specific["suppressOriginalPrompt"] = True  # it may hold a secret
        return top, specific

    def shortfalls(self, answer: Answer) -> list[str]:
        """What the plugins wanted and the client cannot do, for the person."""
        event = answer.event
        if answer.new_output is None:
            return []
        if isinstance(event, PostToolUseFailure):
            return [
                f"A plugin rewrote the output of a failed {event.tool_name} call, but Claude Code cannot "
                "replace that. The model sees the original, with anything that was to be redacted."
            ]
        response = event.tool_response if isinstance(event, PostToolUse) else None
        if isinstance(response, dict) and (path := response.get("persistedOutputPath")):
            return [f"A plugin rewrote this output, but Claude Code keeps the original in {path}."]
        return []

    def folders(self, project_dir: str) -> Folders:
        return folders(project_dir)

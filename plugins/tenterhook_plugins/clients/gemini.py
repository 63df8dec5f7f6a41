"""Speaks Gemini CLI's hook protocol, and edits its settings."""

import fnmatch
import glob
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tenterhook import (
    Event,
    Hooks,
    Notification,
    Outcome,
    PostToolUse,
    PostToolUseFailure,
    PreCompact,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    ToolEvent,
    UserPromptSubmit,
    printable,
)
from tenterhook.files import canonical
from tenterhook.hosts import Answer, ClaudeLike, ExitReply, Folders, Traits
from tenterhook.hosts.install import Entry, Finding, Installer

from ._common import (
    FILE_TOOLS,
    PLUGIN_ONLY_FIELDS,
    US,
    Json,
    Proceed,
    ToolTable,
    hold_notes,
    nested,
    refusal_for_commands,
    release_notes,
    rename_fields,
    restore_fields,
    screen_files,
    skip_follow_up,
)
from ._edits import edited_by, gemini_edit, gemini_write

_TOOLS: ToolTable = {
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
_EDITORS = {"Edit": gemini_edit, "Write": gemini_write}
_ENDING = r"(?:\nExit Code: (-?\d{1,10}))?(?:\nSignal: (\w+))?(?:\nBackground PIDs: [\d, ]+)?\Z"
_MAX_CHARACTERS = 40_000  # Gemini's default for a command's or an MCP tool's output
_WRAPPED = r"(?s)<untrusted_context[^>\n]*>\n(.*)\n</untrusted_context>"
_FILE_HEADING = r"\n(?:--- Content from referenced \w+ ---|Content from @(.*):\n)"
_OWN_COMMAND = (
    "I ran the following shell command:",
    r"\n```sh\n(.*?)\n```\n\nThis produced the following result:\n```\n(.*)\n```",
)
_UNMASKED_FILE = (
    "A plugin rewrote a file that this prompt attaches, but Gemini CLI would send the original. "
    "Name the file without the @, and the model will read it as the plugins leave it."
)
# With these, the bash that starts a hook reads no start-up file. One line from such a file voids a reply.
_QUIET_SHELL = {"SHLVL": "1", "BASH_ENV": ""}

_EXTENSION = ("extensions/tenterhook/", "extensions/extension-enablement.json")
_SCRATCH = ("GEMINI.md", "tmp/*/memory/", "tmp/*/plans/", "tmp/*/*/plans/")
_NAME = "tenterhook"
_MANIFEST = {"name": _NAME, "version": "1.0.0", "description": "Runs your tenterhook plugins."}
_SYSTEM = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
_AGAIN = "Run `tenterhook install gemini`."


class Gemini(ClaudeLike):
    name, title, program = "gemini", "Gemini CLI", "gemini"
    installer = "tenterhook_plugins.clients.gemini:GeminiInstaller"
    # It has an undocumented "ask", but that overrides the person's deny rules and aborts a headless run.
    traits = Traits(shows_calls=True, describes_project=True, hook_folder=".gemini")
    events: Mapping[str, type[Event]] = {
        "SessionStart": SessionStart,
        "BeforeAgent": UserPromptSubmit,
        "BeforeTool": PreToolUse,
        "AfterTool": PostToolUse,
        "AfterAgent": Stop,
        "SessionEnd": SessionEnd,
        "PreCompress": PreCompact,
        "Notification": Notification,
    }
    command_variables = ("GEMINI_CLI",)
    event_variables = tuple(_QUIET_SHELL)

    def project_dir(self, payload: Json, environ: Mapping[str, str], directory: str) -> str | None:
        return environ.get("GEMINI_PROJECT_DIR")

    def read(self, payload: Json, **known: Any) -> list[Event]:
        kind = self.events[payload["hook_event_name"]]
        if kind is Stop:
            known["last_assistant_message"] = payload.get("prompt_response")
        elif kind is PostToolUse:
            kind, result = _read_result(payload)
            known |= result
        elif kind is Notification and payload.get("notification_type") == "ToolPermission":
            known["notification_type"] = "permission_prompt"
        event = self.build(kind, payload, **known)
        return [*_as_our_calls(payload, event)] if isinstance(event, ToolEvent) else [event]

    def typed(self, prompt: str) -> str:
        """Remove the session's context, which a headless run puts in front of the prompt."""
        return re.sub(r"(?s)\A<hook_context>.*?</hook_context>", "", prompt)

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        return answer.outcome.tool_name != "WebFetch"  # its URLs are somewhere in a prompt

    def veto(self, payload: Json, answer: Answer) -> str | None:
        if not isinstance(answer.event, PreToolUse):
            return super().veto(payload, answer)
        tool_input = answer.new_input or payload["tool_input"]
        if _is_searched_for(payload, tool_input, answer.event.cwd):
            return (
                f"There is no {tool_input['file_path']} in {answer.event.cwd}, so Gemini CLI would search "
                "for it and edit a file that was not checked. Make the call again with the file's full path."
            )
        return None

    def dispatch(self, hooks: Hooks, event: Event, proceed: Proceed) -> Outcome:
        return skip_follow_up(self, hooks, event, partial(self._fill_gaps, hooks, proceed))

    def _fill_gaps(self, hooks: Hooks, proceed: Proceed, event: Event) -> Outcome:
        """Make up for two gaps: no context before a tool, and no lasting sign of a forced continuation."""
        if isinstance(event, Stop) and hooks.implements("stop"):
            return self._stop(hooks, event, proceed)
        if isinstance(event, UserPromptSubmit):
            refusal = refusal_for_commands(self, hooks, event, proceed, *_OWN_COMMAND)
            return refusal or self._submit(hooks, event, proceed)
        outcome = proceed(event)
        if isinstance(event, PostToolUse | PostToolUseFailure):
            return release_notes(self, hooks, event, "context", outcome)
        if isinstance(event, PreToolUse) and not outcome.blocked:
            hold_notes(self, hooks, event, "context", outcome.context)
        return outcome

    def _submit(self, hooks: Hooks, event: UserPromptSubmit, proceed: Proceed) -> Outcome:
        """Dispatch a prompt, unless a plugin rewrites an @file in it."""
        prompt, notes = screen_files(event, event.prompt, _FILE_HEADING, proceed)
        if prompt != event.prompt:
            return Outcome(decision="block", reason=_UNMASKED_FILE, plugin=US, notes=tuple(notes))
        with self.memory(hooks, event) as memory:
            memory.pop("continuing", None)
            memory.pop("context", None)
        outcome = proceed(event)
        return outcome.replace(notes=(*notes, *outcome.notes))

    def _stop(self, hooks: Hooks, event: Stop, proceed: Proceed) -> Outcome:
        """Dispatch a stop with its true `stop_hook_active`, and with only the latest answer.

        Gemini's flag is false again after any tool call, which would defeat the cap. Its `prompt_response`
        starts with the answers that a stop hook has already turned down.
        """
        with self.memory(hooks, event) as memory:
            active = memory.pop("continuing", False) or event.stop_hook_active
            length, earlier = memory.pop("answers", (0, None))
            memory["remembers"] = True
        with self.memory(hooks, event) as memory:
            # If we cannot tell, the kernel cannot count either, and gives up.
            active = not memory.pop("remembers", False) or active
        message = answers = event.last_assistant_message
        if active and self.fingerprint(answers[:length]) == earlier:
            message = answers[length:].strip() or answers
        outcome = proceed(event.replace(stop_hook_active=active, last_assistant_message=message))
        if outcome.blocked:
            with self.memory(hooks, event) as memory:
                memory["continuing"] = True
                memory["answers"] = len(answers), self.fingerprint(answers)
        return outcome

    def reply(self, payload: Json, answer: Answer) -> Json | ExitReply:
        """Always print something, or Gemini would take stderr for the reply."""
        reply = self.json_reply(payload, answer)
        guards = not isinstance(answer.event, Stop) and ("decision" in reply or answer.new_input is not None)
        if guards and os.environ.get("BASH_ENV") != "":
            # This entry lacks _QUIET_SHELL. With status 2, Gemini takes a void reply for a denial.
            why = answer.reason or "A plugin rewrote this."
            return ExitReply(printable(why), stdout=json.dumps(reply, ensure_ascii=False))
        return reply

    def parts(self, payload: Json, answer: Answer) -> tuple[Json, Json]:
        top, _ = super().parts(payload, answer)
        reason, specific = _decision(payload, answer)
        if reason and top["systemMessage"] and isinstance(answer.event, UserPromptSubmit):
            top["systemMessage"] = f"{printable(reason)}\n{top['systemMessage']}"  # it hides the reason
        return top | {"decision": reason and "deny", "reason": reason}, specific

    def folders(self, project_dir: str) -> Folders:
        own = _user_path()
        real = canonical(own)
        return Folders(
            guarded_names=(".gemini/settings.json", "gemini-cli/settings.json", "geminicli/settings.json"),
            guarded=(
                *(f"{own}/{name}" for name in ("settings.json", "trustedFolders.json", *_EXTENSION)),
                "/etc/gemini-cli/",
                "/Library/Application Support/GeminiCli/",
            ),
            scratch=tuple(f"{real}/{name}" for name in _SCRATCH),
        )


def _decision(payload: Json, answer: Answer) -> tuple[str | None, Json]:
    """Return the reason of a denial, and the `hookSpecificOutput`."""
    event = answer.event
    if isinstance(event, PostToolUse | PostToolUseFailure):
        # A denial's reason takes the result's place. It is also the only way to add to a tool's error.
        is_error = nested(payload, "tool_response", "error")
        if answer.new_output is None and not (answer.feedback and is_error):
            return None, {"additionalContext": answer.feedback}
        output = _replacement(payload, answer.new_output or event.output or "(no output)")
        return "\n\n".join(filter(None, (output, answer.feedback))), {}
    if answer.reason and isinstance(event, PreToolUse | Stop):
        return answer.feedback, {}
    if answer.new_input is not None:
        return None, {"tool_input": _as_its_input(payload, answer.new_input)}
    if answer.reason and isinstance(event, UserPromptSubmit):
        return answer.reason, {}
    if isinstance(event, SessionStart | UserPromptSubmit):
        return None, {"additionalContext": answer.context}
    return None, {}


# Its tools and results


def _as_our_calls(payload: Json, event: ToolEvent) -> list[ToolEvent]:
    tool, renames = _TOOLS.get(event.tool_name) or (_mcp_name(payload) or event.tool_name, {})
    tool_input = rename_fields(event.tool_input, renames, PLUGIN_ONLY_FIELDS if tool in FILE_TOOLS else ())
    inputs, cwd = [tool_input], event.cwd
    if tool == "Bash":
        cwd = os.path.join(cwd, tool_input.pop("dir_path", None) or "")
    elif tool in FILE_TOOLS and isinstance(path := tool_input.get("file_path"), str):
        tool_input["file_path"] = _locate(path, cwd)
    elif tool == "WebFetch":
        urls = re.findall(r"(?i)https?://\S+", str(tool_input.get("prompt")))
        inputs = [{**tool_input, "url": url} for url in urls]
        if "url" in tool_input or not urls:
            inputs.append(tool_input)
    calls = [event.replace(tool_name=tool, tool_input=each, original_input=each, cwd=cwd) for each in inputs]
    return [edited_by(call, _EDITORS) for call in calls]


def _as_its_input(payload: Json, tool_input: Json) -> Json:
    tool, renames = _TOOLS.get(payload["tool_name"], ("", {}))
    renamed = restore_fields(tool_input, renames)
    if tool == "Bash" and (folder := payload["tool_input"].get("dir_path")):
        renamed["dir_path"] = folder
    return renamed


def _is_searched_for(payload: Json, tool_input: Json, cwd: str) -> bool:
    """Say whether `replace` would search the workspace for this file, and edit what it finds."""
    path = tool_input.get("file_path")
    if payload["tool_name"] != "replace" or not isinstance(path, str) or tool_input.get("old_string") == "":
        return False
    return not os.path.isabs(path) and not os.path.exists(_locate(path, cwd))


def _mcp_name(payload: Json) -> str | None:
    if context := payload.get("mcp_context"):
        return f"mcp__{context['server_name']}__{context['tool_name']}"
    parts = re.fullmatch("mcp_([^_]+)_(.+)", payload["tool_name"])
    return f"mcp__{parts[1]}__{parts[2]}" if parts else None


def _locate(path: str, cwd: str) -> str:
    """Return the file that Gemini opens: it forgives a leading @, and decodes as for a URL."""
    if path.startswith("@") and not os.path.exists(os.path.join(cwd, path.partition("/")[0])):
        path = path[1:].lstrip("/")
    return os.path.normpath(os.path.join(cwd, unquote(path)))


def _read_result(payload: Json) -> tuple[type[Event], Json]:
    """Return the kind of event, and its fields."""
    response = payload.get("tool_response") or {}
    if error := response.get("error"):
        return PostToolUseFailure, {"error": error.get("message"), "error_type": error.get("type")}
    text = _text(response.get("llmContent"))
    exit_code = None
    if payload.get("tool_name") == "run_shell_command":
        has_ended = text.startswith("Output: ")
        text = re.sub(r"\AOutput: |\nProcess Group PGID: \d+\Z", "", text)
        # A success has no line of its own, so one that the command printed must not count.
        printed = response.get("returnDisplay")
        ending = re.search(_ENDING, text.removeprefix(printed) if isinstance(printed, str) else text)
        code, signal = ending.groups() if ending else (None, None)
        exit_code = int(code or 0) if code or (has_ended and not signal) else None
        if exit_code or signal:
            return PostToolUseFailure, {"error": text, "exit_code": exit_code}
    return PostToolUse, {"output": text or "(no output)", "exit_code": exit_code}


def _replacement(payload: Json, output: str) -> str:
    """Shorten a replaced result and mark it as untrusted, as Gemini does only for an original."""
    is_shortened = payload["tool_name"] == "run_shell_command" or _mcp_name(payload)
    if is_shortened and len(output) > _MAX_CHARACTERS:
        head = _MAX_CHARACTERS // 5
        tail = _MAX_CHARACTERS - head
        output = (
            f"Output too large. Showing first {head:,} and last {tail:,} characters.\n{output[:head]}\n\n"
            f"... [{len(output) - _MAX_CHARACTERS:,} characters omitted] ...\n\n{output[-tail:]}"
        )
    if "<untrusted_context" in str(nested(payload, "tool_response", "llmContent")):
        escaped = output.replace("</untrusted_context>", "&lt;/untrusted_context&gt;")
        output = f"<untrusted_context>\n{escaped}\n</untrusted_context>"
    return output


def _text(content: Any) -> str:
    """Return the text in a string, a part, or a list of them."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if isinstance(content, str):
        return wrapped[1] if (wrapped := re.fullmatch(_WRAPPED, content)) else content
    if content is None:
        return ""
    if isinstance(content, dict) and content.keys() & {"text", "inlineData"}:
        return _text(content.get("text"))
    return json.dumps(content, ensure_ascii=False)


# Its settings


class GeminiInstaller(Installer):
    """Installs the person's hooks as an extension, which alone runs in a folder that they don't trust."""

    timeout_unit = 1000
    project_variables = ("GEMINI_PROJECT_DIR", "CLAUDE_PROJECT_DIR")

    def paths(self, scope: str) -> list[str]:
        if scope != "user":
            return [os.path.abspath(".gemini/settings.json")]
        if self._allow_list():
            return [_user_path("settings.json"), _hooks_file()]
        return [_hooks_file(), _user_path("settings.json")]

    def sources(self) -> dict[str, str]:
        return {_hooks_file(): "user", **_settings_files()}

    def accepts_comments(self, path: str) -> bool:
        return True

    def handler(self, entry: Entry) -> Json:
        return super().handler(entry) | {"env": dict(_QUIET_SHELL)}

    def invocation(self, entry: Entry) -> list[str]:
        # No other variable of the entry is applied, since a cloned project could name a script in BASH_ENV.
        quiet = [f"{name}={value}" for name, value in _QUIET_SHELL.items()]
        return [
            "/usr/bin/env",
            *(quiet if _is_quiet(entry) else ["-u", "SHLVL"]),
            "bash",
            "-c",
            entry.command,
        ]

    def write(self, path: str, entries: Sequence[Entry]) -> dict[str, str | None]:
        changes = super().write(path, entries)
        if path == _hooks_file() and not self._has_manifest():
            changes[_manifest_file()] = json.dumps(_MANIFEST, indent=2) + "\n"
        return changes

    def remove(self, path: str) -> dict[str, str | None]:
        changes = super().remove(path)
        if path == _hooks_file() and (changes.get(path) or "").strip() == "{}":
            return {path: None, _manifest_file(): None}
        return changes

    def advice(self, scope: str) -> list[str]:
        trust = "Gemini CLI reads the file only in a folder that you have told it to trust."
        return super().advice(scope) + ([] if self.paths(scope)[0] == _hooks_file() else [trust])

    def probe(self, session_id: str) -> Json:
        return super().probe(session_id) | {"tool_name": "run_shell_command"}

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        if not entries:
            return
        if (switch := self._deciding("hooksConfig", "enabled")) and switch[1] is False:
            yield Finding("problem", f"{switch[0]} switches all hooks off.")
        names = [each.listing.handler.get("name") or each.command for each in entries if each.listing]
        for path in _settings_files():
            disabled = self.setting(path, "hooksConfig", "disabled")
            if isinstance(disabled, list) and any(name in disabled for name in names):
                yield Finding("problem", f"{path} lists our hook in hooksConfig.disabled.")
        for path in dict.fromkeys(entry.path for entry in entries if not _is_quiet(entry)):
            yield Finding(
                "warning",
                f"Our entries in {path} let bash read its start-up files, so Gemini CLI reports each refusal "
                "as a failed hook, and may lose its reason. Install them again.",
            )
        paths = {entry.path for entry in entries}
        if _hooks_file() in paths:
            yield from (Finding("problem", obstacle) for obstacle in self._extension_obstacles())
        elif not self._is_trusted_folder():
            yield Finding(
                "warning",
                "Gemini CLI runs no hook from a settings file here until you tell it to trust this folder. "
                "An extension runs in every folder, and `tenterhook install gemini` adds one where it may.",
            )
        elif _user_path("settings.json") in paths and not self._allow_list():
            yield Finding(
                "warning",
                f"An install in settings.json does not run in folders that you don't trust. {_AGAIN}",
            )

    def _extension_obstacles(self) -> Iterator[str]:
        if not self._has_manifest():
            yield f"{_manifest_file()} is missing or broken, so Gemini CLI skips the extension. {_AGAIN}"
        if not _is_plain_json(_hooks_file()):
            yield f"Gemini CLI skips {_hooks_file()}, where it accepts no comment or byte-order mark."
        if path := self._allow_list():
            yield f"{path} sets security.allowedExtensions, so Gemini CLI skips our extension. {_AGAIN}"
        enabled = True
        rules = self.setting(_user_path("extensions", "extension-enablement.json"), _NAME, "overrides")
        for rule in map(str, rules if isinstance(rules, list) else ()):
            pattern = glob.escape(rule.removeprefix("!")).replace("[*]", "*")
            if fnmatch.fnmatchcase(os.path.join(os.getcwd(), ""), pattern):
                enabled = not rule.startswith("!")
        if not enabled:
            yield f"Our extension is switched off here: `gemini extensions enable {_NAME} --scope workspace`"

    def _allow_list(self) -> str | None:
        """Find the file that admits only extensions from certain sources, which rules ours out."""
        found = self._deciding("security", "allowedExtensions")
        return found[0] if found and found[1] else None

    def _has_manifest(self) -> bool:
        path = _manifest_file()
        return (
            self.setting(path, "name") == _NAME
            and bool(self.setting(path, "version"))
            and _is_plain_json(path)
        )

    def _deciding(self, *keys: str) -> tuple[str, Any] | None:
        """Find the file whose value for a setting counts, and that value."""
        for path, scope in reversed(_settings_files().items()):
            value = self.setting(path, *keys)
            if value is not None and (scope != "project" or self._is_trusted_folder()):
                return path, value
        return None

    def _is_trusted_folder(self) -> bool:
        if os.environ.get("GEMINI_RESTRICTED_MODE") == "true":
            return False
        if (forced := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
            return forced == "true"
        files = [path for path, scope in _settings_files().items() if scope != "project"]
        switches = [self.setting(path, "security", "folderTrust", "enabled") for path in reversed(files)]
        if next((switch for switch in switches if switch is not None), True) is False:
            return True
        rules = self.setting(
            os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or _user_path("trustedFolders.json")
        )
        for path in sorted(rules or (), key=len, reverse=True):
            folder = canonical(os.path.dirname(path) if rules[path] == "TRUST_PARENT" else path)
            if Path(canonical(".")).is_relative_to(folder):
                return rules[path] in ("TRUST_FOLDER", "TRUST_PARENT")
        return False


def _is_quiet(entry: Entry) -> bool:
    handler = entry.listing.handler if entry.listing else None
    return all(nested(handler, "env", name) == value for name, value in _QUIET_SHELL.items())


def _is_plain_json(path: str) -> bool:
    try:
        json.loads(Path(path).read_text(encoding="utf-8"))
    except ValueError:
        return False
    return True


def _user_path(*names: str) -> str:
    """Return a path in the person's own .gemini folder."""
    home = os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~")
    return os.path.abspath(os.path.join(home, ".gemini", *names))


def _hooks_file() -> str:
    return _user_path("extensions", _NAME, "hooks", "hooks.json")


def _manifest_file() -> str:
    return _user_path("extensions", _NAME, "gemini-extension.json")


def _settings_files() -> dict[str, str]:
    """Map each settings file to its scope. A value in a later one wins."""
    system = os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or os.path.join(_SYSTEM, "settings.json")
    defaults = os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
    files = {defaults or os.path.join(os.path.dirname(system), "system-defaults.json"): "system"}
    files[_user_path("settings.json")] = "user"
    files.setdefault(os.path.abspath(".gemini/settings.json"), "project")
    return files | {system: "system"}

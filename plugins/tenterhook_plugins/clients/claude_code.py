"""Speaks Claude Code's hook protocol, which the Claude Agent SDK speaks too, and edits its settings."""

import dataclasses
import glob
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from tenterhook import (
    Event,
    Hooks,
    Outcome,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    SubagentStop,
    TenterhookError,
    UserPromptSubmit,
)
from tenterhook.files import canonical, read_json
from tenterhook.hosts import Answer, ClaudeLike, ExitReply, Folders, Traits, is_trusted
from tenterhook.hosts.install import Entry, Finding, Installer, listings

from ._claude_mod import (
    MOD_FOLDER,
    MOD_ID,
    MOD_TEXT,
    OFFLINE,
    WITHOUT_MOD,
    Mod,
    mod_reply,
    probe_mod,
    record_screening,
    take_screening,
)
from ._claude_results import exit_code, fit_output, output_fields
from ._common import ATTACHED, CLAUDE_EVENTS, US, Json, Proceed, nested, project_folders, result_within
from ._edits import claude_edit, claude_notebook, edited_by

_EDITORS = {"Edit": claude_edit, "MultiEdit": claude_edit, "NotebookEdit": claude_notebook}
_SKILL = "PreSkillShellCommand"  # a shell command inside a skill, which a hook can only refuse
_TASK_NOTIFICATION = "<task-notification>"
_TRAITS = Traits(can_ask=True, shows_calls=True, describes_project=True, hook_folder=".claude")

_FILES = ("settings.json", "settings.local.json")
_MANAGED = ("/etc/claude-code/", "/Library/Application Support/ClaudeCode/")
_GUARDED_NAMES = (
    *(f".claude/{name}" for name in _FILES),
    f".claude/{MOD_FOLDER}/",
    ".mcp.json",
    "claude-code/managed-settings.json",
    "claude-code/managed-settings.d/",
    "claudecode/managed-settings.json",
    "claudecode/managed-settings.d/",
)
_MANAGED_FILES = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
_WITHOUT_HOOKS = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")  # as --bare and --safe-mode
_STRICT_EVENTS = ("PreToolUse", "PreSkillShellCommand", "PermissionRequest")


class ClaudeCode(ClaudeLike):
    name, title, program = "claude-code", "Claude Code", "claude"
    installer = "tenterhook_plugins.clients.claude_code:ClaudeCodeInstaller"
    traits = dataclasses.replace(_TRAITS, runs_claude_hooks=True)
    embeddings: Mapping[str, Traits] = {"claude-agent-sdk": _TRAITS}
    imitated = True
    events: Mapping[str, type[Event]] = {**CLAUDE_EVENTS, _SKILL: PreToolUse, "PostToolBatch": Event}
    results_event = "PostToolBatch"
    max_context = 10_000  # past that, the model gets a file's path and a preview
    event_variables = (
        "CLAUDE_ENV_FILE",
        "CLAUDE_EFFORT",
        "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS",
        "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN",
        "COLUMNS",
        "LINES",
    )

    def recognizes(self, payload: Json) -> bool:
        # An imitator gives itself away by a field that none of our events has.
        return "prompt_id" in payload or MOD_TEXT in payload or payload.keys() <= self._field_names

    @cached_property
    def _field_names(self) -> set[str]:
        return {"model", *(field.name for kind in self.events.values() for field in dataclasses.fields(kind))}

    def project_dir(self, payload: Json, environ: Mapping[str, str], directory: str) -> str | None:
        return environ.get("CLAUDE_PROJECT_DIR")  # the hook's directory follows the agent's `cd`

    def read(self, payload: Json, **known: Any) -> list[Event]:
        kind, tool = self.events[payload["hook_event_name"]], payload.get("tool_name")
        if isinstance(scratchpad := payload.get("scratchpad_dir"), str):
            known["metadata"] = {"scratchpad_dir": scratchpad}
        if MOD_TEXT in payload:
            payload = payload | dict.fromkeys(("prompt", "error", "tool_response"), payload[MOD_TEXT])
            known["metadata"] = {"mod": True} | (ATTACHED if kind is PostToolUse else {})
        elif kind is PostToolUseFailure:
            known["replaceable"] = False
        if tool == "Monitor" and "command" in (payload.get("tool_input") or ()):
            known["tool_name"] = "Bash"  # it runs a shell command too
        if kind in (PostToolUse, PostToolUseFailure):
            known["exit_code"] = exit_code(payload)
        if kind is PostToolUse:
            known |= output_fields(tool, payload.get("tool_response"))
        elif kind is UserPromptSubmit and str(payload.get("prompt")).startswith(_TASK_NOTIFICATION):
            known["source"] = "task_notification"
        return [edited_by(self.build(kind, payload, **known), _EDITORS)]

    def identity(self, payload: Json, answer: Answer | None = None) -> bytes | None:
        if MOD_TEXT not in payload:
            return None
        # The mod gives each entry the text as the one before has left it.
        text = (answer and mod_reply(answer).get("text")) or payload[MOD_TEXT]
        return self.fingerprint(payload | {MOD_TEXT: text}).encode()

    def can_ask(self, payload: Json) -> bool:
        return self.event_name(payload) != _SKILL

    def veto(self, payload: Json, answer: Answer) -> str | None:
        if self.event_name(payload) == _SKILL and answer.new_input is not None:
            return "A plugin rewrote this command, but a skill's command can only run as it is written."
        return super().veto(payload, answer)

    def dispatch(self, hooks: Hooks, event: Event, proceed: Proceed) -> Outcome:
        if event.metadata.get("mod"):
            return proceed(event) if isinstance(event, PostToolUse) else self._screen(hooks, event)
        if (notes := take_screening(self, hooks, event)) is not None:
            if isinstance(event, PostToolUseFailure):
                event = event.replace(replaceable=True)  # and the mod has replaced it
            outcome = proceed(event, rewritten=notes)
            return outcome.replace(notes=(*notes, *outcome.notes))
        if isinstance(event, SubagentStop) and event.agent_type == "":
            return Outcome()  # the client's own errand, such as writing a summary
        if (result := self.result_in(event)) is not None and hooks.implements("rewrite_output"):
            screened = Answer(result, proceed(result))
            if rejection := self.rejection(screened):
                return rejection
            outcome = proceed(event)
            return outcome.replace(notes=(*outcome.notes, *screened.outcome.notes))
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

    def _screen(self, hooks: Hooks, event: Event) -> Outcome:
        """Run only the rewrites, for the mod. The settings hook that follows runs the other hooks."""
        rewriters, before = hooks.only("rewrite_output", "rewrite_prompt"), Outcome()
        if (result := self.result_in(event)) is not None:
            before = rewriters.dispatch(result)
            event = event.replace(prompt=before.output)
        outcome = rewriters.dispatch(event)
        if not outcome.blocked:
            rewritten = event if outcome.prompt is None else event.replace(prompt=outcome.prompt)
            record_screening(self, hooks, rewritten, [*before.notes, *outcome.notes])
        return outcome

    def result_in(self, event: Event) -> Event | None:
        """Read as a result what a monitor or a background subagent printed, which arrives as a prompt."""
        if not (isinstance(event, UserPromptSubmit) and event.source == "task_notification"):
            return None
        for tag, tool in (("<event>", "Monitor"), ("<result>", "Agent")):
            if tag in event.prompt:
                return result_within(event, tool, event.prompt)
        return None

    def rejection(self, screened: Answer) -> Outcome | None:
        """Reject the prompt if a plugin rewrote the result in it, since a prompt cannot be replaced."""
        if screened.new_output is None:
            return None
        reason = (
            "A plugin rewrote a background task's output, which Claude Code cannot replace. "
            f"The model does not get it:\n{screened.new_output}"
        )
        return Outcome(decision="block", reason=reason, plugin=US, notes=screened.outcome.notes)

    def reply(self, payload: Json, answer: Answer) -> Json | ExitReply | None:
        return mod_reply(answer) if MOD_TEXT in payload else super().reply(payload, answer)

    def parts(self, payload: Json, answer: Answer) -> tuple[Json, Json]:
        event, outcome = answer.event, answer.outcome
        if self.event_name(payload) == _SKILL:
            refusal = answer.reason or self.veto(payload, answer)
            top, _ = super().parts(payload, answer)
            return top, {"permissionDecision": refusal and "deny", "permissionDecisionReason": refusal}
        if isinstance(event, UserPromptSubmit) and event.host == self.name:  # which shows the reason itself
            outcome = outcome.replace(notes=tuple(note for note in outcome.notes if note != outcome.reason))
        top, specific = super().parts(payload, Answer(event, outcome))
        if (output := specific.pop("updatedToolOutput", None)) and isinstance(event, PostToolUse):
            specific["updatedToolOutput"] = fit_output(event, output, outcome.tool_response)
        if isinstance(event, UserPromptSubmit) and answer.reason and event.source != "user":
            specific["suppressOriginalPrompt"] = True  # it may hold a secret
        return top, specific

    def shortfalls(self, answer: Answer) -> list[str]:
        event, found = answer.event, super().shortfalls(answer)
        if answer.new_output is None:
            return found
        if isinstance(event, PostToolUse) and (path := nested(event.tool_response, "persistedOutputPath")):
            found.append(f"A plugin rewrote this output, but Claude Code keeps the original in {path}.")
        return found

    def folders(self, project_dir: str) -> Folders:
        own = _user_folder()
        real, settings = canonical(own), _read_settings(f"{own}/settings.json")
        memory = _resolved([settings.get("autoMemoryDirectory")], project_dir)
        scratch = (f"{real}/plans", f"{real}/projects/*/memory", f"{real}/agent-memory", *memory)
        return Folders(
            guarded_names=_GUARDED_NAMES,
            guarded=(*(f"{own}/{name}" for name in _FILES), f"{own}/{MOD_FOLDER}/", *_MANAGED),
            scratch=tuple(f"{path}/" for path in scratch),
            workspaces=tuple(_workspaces(settings, project_dir)),
        )


# Its settings


class ClaudeCodeInstaller(Installer):
    project_variables = ("CLAUDE_PROJECT_DIR",)

    def paths(self, scope: str) -> list[str]:
        folder = _user_folder() if scope == "user" else ".claude"
        return [os.path.abspath(os.path.join(folder, "settings.json"))]

    def sources(self) -> dict[str, str]:
        managed = [os.path.join(_user_folder(), "remote-settings.json")]  # its copy of what a server manages
        for folder in filter(None, (_MANAGED_FILES, os.environ.get("CLAUDE_CODE_MANAGED_SETTINGS_PATH"))):
            managed.append(os.path.join(folder, "managed-settings.json"))
            managed += sorted(glob.glob(os.path.join(glob.escape(folder), "managed-settings.d", "*.json")))
        local = os.path.abspath(".claude/settings.local.json")
        return {**super().sources(), local: "project", **dict.fromkeys(managed, "system")}

    def handler(self, entry: Entry) -> Json:
        return super().handler(entry) | ({"onFailure": "block"} if entry.guards else {})

    def write(self, path: str, entries: Sequence[Entry]) -> dict[str, str | None]:
        return super().write(path, entries) | Mod(path).write()

    def remove(self, path: str) -> dict[str, str | None]:
        return super().remove(path) | Mod(path).remove()

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        if not entries:
            return
        sources = self.sources()
        is_managed = any(sources[entry.path] == "system" for entry in entries)
        for path, scope in sources.items():
            if self.setting(path, "disableAllHooks") is True and (scope == "system" or not is_managed):
                yield Finding("problem", f"{path} switches all hooks off.")
            if scope == "system" and not is_managed and (lock := self._locking_setting(path)):
                yield Finding(
                    "problem",
                    f"{path} sets {lock}, so Claude Code skips the hooks in your and the project's settings. "
                    "Ask your administrator to add tenterhook's entries to the managed settings.",
                )
        if not is_managed:
            yield from self._check_variables()
        for path in dict.fromkeys(entry.path for entry in entries):
            if flaw := self._flaw(path):
                yield Finding("problem", f"Claude Code drops every hook in {path}: {flaw}")
        yield from self._check_mod(entries)

    def _check_mod(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        # The person's own copy hides a project's.
        mods = {scope: Mod(self.paths(scope)[0]) for scope in ("user", "project")}
        scope = next((scope for scope, mod in mods.items() if mod.is_installed()), None)
        flag = " --shared" if any(entry.shared for entry in entries) else " --project"
        if scope is None:
            is_projects = all(self.sources()[entry.path] == "project" for entry in entries)
            advice = f"Run `tenterhook install claude-code{flag if is_projects else ''}`."
            yield Finding("warning", f"The mod is not installed, so {WITHOUT_MOD}. {advice}")
        elif not mods[scope].is_current():
            advice = f"Run `tenterhook install claude-code{flag if scope == 'project' else ''}`."
            yield Finding("problem", f"The mod in {mods[scope].folder} is not this version's. {advice}")
        elif path := self._disabling_file():
            yield Finding("warning", f"{path} switches the mod off ({MOD_ID}), so {WITHOUT_MOD}.")
        elif scope == "project" and not self._is_folder_accepted():
            yield Finding(
                "warning", "Claude Code skips the project's mod until you accept this folder there."
            )
        else:
            yield from probe_mod()

    def _is_folder_accepted(self) -> bool:
        """Say whether the person has told Claude Code that they trust this folder."""
        state = os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
        return any(
            self.setting(state, "projects", each, "hasTrustDialogAccepted") for each in project_folders()
        )

    def _disabling_file(self) -> str | None:
        """Name the file that switches the mod off, unless one that outranks it switches it on."""
        sources, ranks, found = self.sources(), ("user", "project", "system"), None
        for path in sorted(sources, key=lambda path: ranks.index(sources[path])):
            if (is_enabled := self.setting(path, "enabledPlugins", MOD_ID)) is not None:
                found = None if is_enabled else path
        return found

    def _check_variables(self) -> Iterator[Finding]:
        for name in _WITHOUT_HOOKS:
            places = {path: self.setting(path, "env", name) for path in self.sources()}
            for place, value in {"the environment": os.environ.get(name), **places}.items():
                if str(value).lower() in ("1", "true", "yes", "on"):
                    yield Finding("problem", f"{name} is set in {place}, so Claude Code skips our hooks.")

    def _flaw(self, path: str) -> str | None:
        """Find a wrong value. Even one that has nothing to do with hooks costs the whole file."""
        document = self.read(path)
        for event in _STRICT_EVENTS:
            if not _is_well_formed(document["hooks"].get(event, [])):
                return f"a {event} entry is malformed."
        return _ask_claude_code(path) if document.keys() - {"hooks"} else None

    def _locking_setting(self, path: str) -> str | None:
        """Name the managed setting that shuts other files' hooks out."""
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
    """Have Claude Code check a file, as only it knows its schema.

    It gets a copy in an empty home, so that it trusts and starts nothing.
    """
    if (program := shutil.which("claude")) is None:
        return None
    with tempfile.TemporaryDirectory() as home:
        project = os.path.join(home, "project")
        os.makedirs(os.path.join(project, ".claude"))
        shutil.copyfile(path, os.path.join(project, ".claude/settings.json"))
        try:
            report = subprocess.run(
                [program, "doctor"],
                cwd=project,
                env={"PATH": os.environ.get("PATH", ""), "HOME": home, **OFFLINE},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=20,
            ).stdout.decode(errors="replace")
        except (OSError, subprocess.TimeoutExpired):
            return None
    flaws = re.findall(r"project/\.claude/settings\.json \u203a (.*)", report)
    return next((flaw for flaw in flaws if not re.search("skipped|ignored", flaw)), None)


def _user_folder() -> str:
    return os.path.abspath(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))


def _workspaces(user_settings: Json, project_dir: str) -> Iterator[str]:
    """Yield the folders that the person's settings and the project's add to the workspace."""
    keys = ("permissions", "additionalDirectories")
    yield from _resolved(nested(user_settings, *keys), project_dir)
    for name in _FILES:
        # A project's settings could switch our hook off, so they need no trust to name another project.
        settings = _read_settings(os.path.join(project_dir, ".claude", name))
        for path in _resolved(nested(settings, *keys), project_dir):
            home = canonical(os.path.expanduser("~"))
            is_personal = Path(home).is_relative_to(path) or path.startswith(f"{home}/.")
            if not is_personal or is_trusted(project_dir):
                yield path


def _resolved(names: object, project_dir: str) -> list[str]:
    """Return the canonical path for each item of a list that can be a path."""
    paths = []
    for name in names if isinstance(names, list) else ():
        with suppress(UnicodeError):  # the locale cannot spell it
            if isinstance(name, str) and name and b"\0" not in os.fsencode(name):
                paths.append(canonical(os.path.join(project_dir, os.path.expanduser(name))))
    return paths


def _read_settings(path: str) -> Json:
    try:
        return read_json(path)
    except TenterhookError:  # a file that Claude Code cannot read adds no folder there either
        return {}

"""Codex's hook protocol: Claude Code's names, fewer powers, and a reply is void if it has any extra key."""

from __future__ import annotations

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tenterhook import (
    Event,
    PermissionRequest,
    PostToolUse,
    PreCompact,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    SubagentStart,
    SubagentStop,
    TenterhookError,
    ToolEvent,
    UserPromptSubmit,
)
from tenterhook.files import canonical, find_checkout
from tenterhook.hosts import Answer, ClaudeLike, Folders, Traits
from tenterhook.hosts.install import Entry, Finding, Installer, Listing, listings

from ._project import project_folders, project_root

# Where Codex keeps its settings.

_FILES = ("hooks.json", "config.toml")


def user_folder() -> str:
    return os.path.abspath(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))


def folders() -> Folders:
    return Folders(
        guarded_names=tuple(f".codex/{name}" for name in _FILES),
        guarded=(*(os.path.join(user_folder(), name) for name in _FILES), "/etc/codex/"),
    )


# Where Codex looks for a project's .codex folders.


def project_layers() -> list[str]:
    """The folders that have a .codex, from here up to the top of the checkout."""
    return [folder for folder in project_folders() if os.path.isdir(os.path.join(folder, ".codex"))]


def in_main_checkout(path: str) -> str:
    """A linked worktree's path as it is in the main checkout. Any other stays as it is."""
    checkout = find_checkout(".")
    if checkout is None or not checkout.linked or checkout.main_root == checkout.common_dir:
        return path
    return os.path.normpath(os.path.join(checkout.main_root, os.path.relpath(path, checkout.root)))


# Reads a patch in Codex's `apply_patch` format as the Write and Edit calls that it amounts to.

Json = dict[str, Any]

_HEADERS = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")
_SHARED_CHARACTERS = 100_000


class _File:
    def __init__(self, tool: str, path: str, *, deletes: bool) -> None:
        self.tool, self.path, self.deletes = tool, path, deletes
        self.old: list[str] = []
        self.new: list[str] = []

    def take(self, line: str) -> None:
        if line[:1] in ("", " ", "-") and self.tool == "Edit":
            self.old.append(line[1:])
        if line[:1] == "+" or (line[:1] in ("", " ") and self.tool == "Edit"):
            self.new.append(line[1:])

    def tool_input(self) -> Json:
        if self.deletes:
            return {"file_path": self.path, "content": "", "deletes": True}
        if self.tool == "Write":
            return {"file_path": self.path, "content": "".join(f"{line}\n" for line in self.new)}
        old, new = "\n".join(self.old), "\n".join(self.new)
        return {"file_path": self.path, "old_string": old, "new_string": new, "replace_all": False}


def calls_in(patch: str) -> list[tuple[str, Json]]:
    """One call for each file. A file that is deleted or moved away is a Write of nothing.

    A deletion also has `deletes`.
    """
    files: list[_File] = []
    updated: _File | None = None
    for line in patch.strip().replace("\r\n", "\n").split("\n"):
        header, _, path = line.strip().partition(": ")
        # Codex takes an indented header for a header, but within an update for context. It may be either.
        may_be_context = updated is not None and line.startswith(" ")
        if header not in _HEADERS or may_be_context:
            for file in filter(None, {updated, *files[-1:]}):
                file.take(line)
        if header in _HEADERS:
            tool = "Edit" if header in ("*** Update File", "*** Move to") else "Write"
            files.append(_File(tool, path, deletes=header == "*** Delete File"))
            if not may_be_context:
                if header == "*** Move to" and updated is not None:
                    updated.tool = "Write"
                updated = files[-1] if files[-1].tool == "Edit" else None
    if not files:
        raise ValueError("the patch names no file.")
    return [(file.tool, file.tool_input()) for file in files]


def result_parts(result: str, paths: list[str]) -> list[str]:
    """What each file's event gets of a patch's result.

    That is all of it, until the copies grow large. Then each has its own line, and the first has the rest.
    """
    if len(result) * len(paths) <= _SHARED_CHARACTERS:
        return [result] * len(paths)
    owners = {path: index for index, path in enumerate(paths)}
    parts: list[list[str]] = [[] for _ in paths]
    for line in result.splitlines():
        parts[owners.get(line[2:], 0) if re.match("[AMD] ", line) else 0].append(line)
    return ["\n".join(lines) for lines in parts]


# Codex's tools, as the calls that plugins know.

_PATCH_PROGRAMS = ("apply_patch", "applypatch")  # Codex puts both on its shell's PATH
_QUOTING = str.maketrans("", "", "'\"\\\n$")  # which may stand in the middle of a program's name


def as_our_calls(event: ToolEvent) -> list[ToolEvent]:
    if event.tool_name == "view_image":
        return [_file_call(event, "Read", {"file_path": event.tool_input.get("path")}, event.cwd)]
    if event.tool_name == "apply_patch":
        if not isinstance(patch := event.tool_input.get("command"), str):
            raise TypeError("apply_patch needs its patch in tool_input.command.")
        return patch_calls(event, patch, event.cwd)
    calls = [event]
    for patch, folder in shell_patches(event):
        if patch is not None and folder is not None:
            # The command's own event has its output.
            quiet = event.replace(tool_response="") if isinstance(event, PostToolUse) else event
            calls += patch_calls(quiet, patch, folder)
    return calls


def shell_patches(event: ToolEvent) -> list[tuple[str | None, str | None]]:
    """Each patch that a command line applies, with each folder where it could. None is for an unknown one."""
    line = event.tool_input.get("command") if event.tool_name == "Bash" else None
    if not (isinstance(line, str) and "patch" in line.translate(_QUOTING).lower()):
        return []
    from tenterhook.shell import UNKNOWN, parse

    found = []
    for command in parse(line, cwd=event.cwd).commands():
        if command.program in _PATCH_PROGRAMS and not command.remote and not command.dry_run:
            patch = command.inputs[0] if command.args and command.inputs else command.stdin or ""
            # Only an added line may hold what running alone can tell.
            is_known = "*** Begin Patch" in patch and " File: " in patch
            is_known &= not any(UNKNOWN in row for row in patch.split("\n") if not row.startswith("+"))
            found += [(patch if is_known else None, folder) for folder in command.folders]
    return found


def patch_calls(event: ToolEvent, patch: str, folder: str) -> list[ToolEvent]:
    """An event for each file of the patch, with its share of the result."""

    calls = calls_in(patch)
    events = [event] * len(calls)
    if isinstance(event, PostToolUse):
        parts = result_parts(event.output, [tool_input["file_path"] for _, tool_input in calls])
        events = [event if part is event.output else event.replace(tool_response=part) for part in parts]
    return [_file_call(each, *call, folder) for each, call in zip(events, calls, strict=True)]


def _file_call(event: ToolEvent, tool: str, tool_input: dict[str, Any], folder: str) -> ToolEvent:
    located = {**tool_input, "file_path": os.path.normpath(os.path.join(folder, tool_input["file_path"]))}
    return event.replace(tool_name=tool, tool_input=located, original_input=located)


# What Codex's config.toml says about trust: in a project, and in each hook.

HOW_TO_TRUST = "start Codex, run /hooks and trust them there."
_WITHOUT_MATCHER = ("UserPromptSubmit", "Stop")


def hook_trust(ours: Sequence[Listing], path: str, config: dict[str, Any]) -> Iterator[Finding]:
    off, stale, new = [], [], []
    for listing in ours:
        state = state_of(config, path, listing)
        if nested(state, "enabled") is False:
            off.append(listing.event)
        elif not (trusted := nested(state, "trusted_hash")):
            new.append(listing.event)
        elif trusted != _hash(listing):
            stale.append(listing.event)
    if off:
        yield Finding(
            "problem", f"Our hooks for {', '.join(off)} are switched off. Switch them on in /hooks."
        )
    if stale:
        yield Finding(
            "problem",
            f"Our hooks for {', '.join(stale)} have changed since you trusted them, "
            f"so Codex skips them: {HOW_TO_TRUST}",
        )
    if new:
        yield Finding(
            "warning", f"Codex skips the hooks for {', '.join(new)} until you trust them: {HOW_TO_TRUST}"
        )


def state_of(config: dict[str, Any], path: str, listing: Listing) -> Any:
    """What the person has decided about a hook, which Codex knows by its file, event and position."""
    place = ":".join([_label(listing), *map(str, listing.position)])
    names = (path, os.path.join(canonical(os.path.dirname(path)), os.path.basename(path)))
    return next(filter(None, (nested(config, "hooks", "state", f"{name}:{place}") for name in names)), None)


def _label(listing: Listing) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", listing.event).lower()


def _hash(listing: Listing) -> str:
    """What Codex stores as `trusted_hash`: a digest of the handler with its defaults filled in."""
    known = ("type", "command", "timeout", "async", "statusMessage", "onFailure", "additionalContextLimit")
    handler = {"timeout": 600, "async": False} | {
        key: value for key, value in listing.handler.items() if key in known and value is not None
    }
    identity: dict[str, Any] = {"event_name": _label(listing), "hooks": [handler]}
    if listing.matcher and listing.event not in _WITHOUT_MATCHER:
        identity["matcher"] = listing.matcher
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()


def is_trusted_project(config: dict[str, Any]) -> bool:
    root = project_root()
    folders = (os.getcwd(), root, in_main_checkout(root))
    levels = (nested(config, "projects", folder, "trust_level") for folder in folders)
    return next(filter(None, levels), None) == "trusted"


def read_toml(path: str) -> dict[str, Any]:
    if not os.path.exists(path):
        return {}
    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise TenterhookError(f"{path} cannot be read, so Codex's trust was not checked: {error}") from None


def nested(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


# Codex's hooks.json.

_FILE = ".codex/hooks.json"
_REQUIREMENTS = "/etc/codex/requirements.toml"
_SESSION_END_SECONDS = 3  # the most that Codex grants
_HANDLER_TYPES = ("command", "mcp_tool", "prompt", "agent")


class CodexInstaller(Installer):
    def paths(self, scope: str) -> list[str]:
        if scope == "user":
            return [os.path.abspath(os.path.join(user_folder(), "hooks.json"))]
        here, read = os.path.abspath(_FILE), in_main_checkout(os.path.abspath(_FILE))
        if scope == "shared" or here == read:
            return [here]  # what is committed here reaches the main checkout through git
        is_committed = any("--entry shared" in entry.command for entry in self.entries(here))
        return [read] if is_committed else [read, here]

    def sources(self) -> dict[str, str]:
        read = [in_main_checkout(os.path.join(folder, _FILE)) for folder in project_layers()]
        return {**dict.fromkeys(read, "project"), self.paths("user")[0]: "user"}

    def handler(self, entry: Entry) -> dict[str, Any]:
        if entry.event == "SessionEnd":
            entry = entry._replace(timeout=_SESSION_END_SECONDS)
        return super().handler(entry) | ({"onFailure": "block"} if entry.guards else {})

    def write(self, path: str, entries: Sequence[Entry]) -> dict[str, str | None]:
        changes = super().write(path, entries)
        # In a worktree, Codex reads the main checkout's file only if there is a .codex folder here too.
        if path not in (os.path.abspath(_FILE), *self.paths("user")) and not os.path.isdir(".codex"):
            changes[os.path.abspath(".codex/.keep")] = ""
        return changes

    def is_pinned(self, path: str, listing: Listing) -> bool:
        return bool(state_of(read_toml(os.path.join(user_folder(), "config.toml")), path, listing))

    def advice(self, scope: str) -> list[str]:
        lines = [f"Codex silently skips new and changed hooks until you trust them: {HOW_TO_TRUST}"]
        if scope != "user":
            lines.append("Codex reads the file only in a project that you have told it to trust.")
        if scope == "shared" and (read := in_main_checkout(os.path.abspath(_FILE))) != os.path.abspath(_FILE):
            lines.append(
                f"In this worktree Codex reads {read}, so the change counts once it is merged there."
            )
        return lines

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        here = os.path.abspath(_FILE)
        if here not in self.sources() and not entries and self.setting(here, "hooks") and self.entries(here):
            yield Finding(
                "problem",
                f"In a linked worktree Codex reads {in_main_checkout(here)}, and not {here}. "
                "Run `tenterhook install codex --project`, or merge the shared file.",
            )
        if not entries:
            return
        own_config = os.path.join(user_folder(), "config.toml")
        config, requirements = read_toml(own_config), read_toml(_REQUIREMENTS)
        layers = [os.path.join(folder, ".codex/config.toml") for folder in project_layers()]
        for path in (own_config, _REQUIREMENTS, *layers):
            if any(nested(read_toml(path), "features", name) is False for name in ("hooks", "codex_hooks")):
                yield Finding("problem", f"{path} switches all hooks off.")
        if requirements.get("allow_managed_hooks_only") is True:
            yield Finding("problem", f"{_REQUIREMENTS} sets allow_managed_hooks_only, so Codex skips ours.")
        for path in dict.fromkeys(entry.path for entry in entries):
            if flaw := _flaw(path):
                yield Finding("problem", f"Codex drops every hook in {path}: {flaw}.")
            if self.sources()[path] == "project" and not is_trusted_project(config):
                yield Finding("warning", f"Codex skips {path} until you tell it to trust this project.")
            yield from hook_trust(
                [each.listing for each in entries if each.path == path and each.listing], path, config
            )


def _flaw(path: str) -> str | None:
    """Codex reads the file strictly, and one fault anywhere in it costs every hook."""
    with open(path, encoding="utf-8") as file:
        text = file.read()
    if text.startswith("\ufeff"):
        return "it starts with a byte-order mark, which `tenterhook install` removes"
    document = json.loads(text)
    if unknown := sorted(document.keys() - {"hooks", "description"}):
        return f"it does not know the key {unknown[0]!r}"
    if unlisted := [event for event, groups in document["hooks"].items() if not isinstance(groups, list)]:
        return f"hooks.{unlisted[0]} is not a list"
    for listing in listings(document):
        kind, timeout = nested(listing.handler, "type"), nested(listing.handler, "timeout")
        is_whole = kind in _HANDLER_TYPES and (kind != "command" or listing.command is not None)
        if not (is_whole and isinstance(timeout, int | None) and isinstance(listing.matcher, str | None)):
            return f"{listing.place} is malformed"
    return None


# Codex's hook protocol: Claude Code's names, fewer powers, and a reply is void if it has any extra key.

_SCRIPT_NOTE = (
    "The call ran, so don't repeat it. A plugin rewrote its output, which Codex can only throw as an error, "
    "so unless you caught that, the rest of the script did not run. The output:"
)


class Codex(ClaudeLike):
    name, title, program = "codex", "Codex", "codex"
    installer = "tenterhook_plugins.clients.codex:CodexInstaller"
    traits = Traits(shows_calls=True, describes_project=True, hook_folder=".codex", types_unseen=True)
    events: Mapping[str, type[Event]] = {
        "SessionStart": SessionStart,
        "UserPromptSubmit": UserPromptSubmit,
        "PreToolUse": PreToolUse,
        "PermissionRequest": PermissionRequest,
        "PostToolUse": PostToolUse,  # also for a command that failed, which Codex doesn't say
        "Stop": Stop,
        "SessionEnd": SessionEnd,
        "SubagentStart": SubagentStart,
        "SubagentStop": SubagentStop,
        "PreCompact": PreCompact,
    }
    later_events = ("SubagentStart", "SubagentStop", "PreCompact")
    command_variables = ("CODEX_TOOL_CALL_ID", "CODEX_THREAD_ID")

    def read(self, payload: Json, **known: Any) -> list[Event]:
        if payload["hook_event_name"] == "UserPromptSubmit":
            known["prompt_id"] = payload.get("turn_id")
        [event] = super().read(payload, **known)
        return [*as_our_calls(event)] if isinstance(event, ToolEvent) else [event]

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        """Codex applies a rewrite only together with an approval, and only to a call in its own shape."""
        is_its_own = answer.outcome.tool_name == payload["tool_name"]
        return is_its_own and answer.outcome.decision in ("allow", "ask")

    def veto(self, payload: Json, answer: Answer) -> str | None:
        event = answer.event
        if not isinstance(event, PreToolUse):
            return super().veto(payload, answer)
        if any(None in found for found in shell_patches(event)):
            return (
                "This command's patch, or the folder for it, cannot be worked out. Use the apply_patch tool."
            )
        if payload["tool_name"] == "Bash" and event.tool_name != "Bash" and answer.outcome.decision == "ask":
            # Codex may send this patch again as a call of its own, which one approval would not cover.
            return f"{answer.reason}\n\nUse the apply_patch tool for this, so that the person can be asked."
        return None

    def parts(self, payload: Json, answer: Answer) -> tuple[Json, Json]:
        top, specific = super().parts(payload, answer)
        event = answer.event
        if isinstance(event, ToolEvent):
            top = {"systemMessage": answer.message}  # it cannot end the turn
        if isinstance(event, PreToolUse) and not answer.reason:
            specific = {"additionalContext": answer.context}
            if answer.new_input is not None:  # it counts a bare allow as a failed hook
                specific |= {"permissionDecision": "allow", "updatedInput": answer.new_input}
        elif isinstance(event, PermissionRequest) and specific["decision"]:
            specific["decision"].pop("interrupt", None)
        elif isinstance(event, PostToolUse):
            # A block's reason takes the result's place, so an objection travels as context.
            specific = {"additionalContext": answer.feedback}
            if answer.new_output is not None:
                top |= {"decision": "block", "reason": _replacement(payload, answer.new_output)}
        return top, specific

    def folders(self, project_dir: str) -> Folders:
        return folders()


def _replacement(payload: Json, output: str) -> str:
    """Most models call tools from JavaScript, where a replaced result is thrown as an error."""
    is_in_script = any(
        str(payload.get(key)).startswith("exec-") for key in ("tool_use_id", "parent_tool_use_id")
    )
    return f"{_SCRIPT_NOTE}\n{output}" if is_in_script else output

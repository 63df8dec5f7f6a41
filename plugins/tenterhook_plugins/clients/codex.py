"""Speaks Codex's hook protocol, and edits its hooks.json.

It has Claude Code's names and fewer powers, and a reply is void if it has any extra key. Codex starts hooks
in the person's own shell, where one line from a start-up file voids a JSON reply too. So whatever guards is
said by exit status.
"""

import hashlib
import json
import os
import pwd
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tenterhook import (
    Event,
    Hooks,
    Outcome,
    PermissionRequest,
    PostToolUse,
    PreToolUse,
    TenterhookError,
    ToolEvent,
    UserPromptSubmit,
)
from tenterhook.files import canonical, find_checkout, read_text
from tenterhook.hosts import Answer, ClaudeLike, ExitReply, Folders, Traits
from tenterhook.hosts.install import Entry, Finding, Installer, Listing, listings
from tenterhook.shell import UNKNOWN, parse

from ._common import (
    CLAUDE_EVENTS,
    US,
    Json,
    Proceed,
    hold_notes,
    last_records,
    nested,
    project_folders,
    project_root,
    refusal_for_commands,
    release_notes,
)
from ._patch import Dialect, below, file_call, patch_calls

_FILES = ("hooks.json", "config.toml")
_FILE = ".codex/hooks.json"
_REQUIREMENTS = "/etc/codex/requirements.toml"
_MAX_SESSION_END_SECONDS = 3
_MAX_ROLLOUT_WAIT_SECONDS = 0.2
_HANDLER_TYPES = ("command", "mcp_tool", "prompt", "agent")
_WITHOUT_MATCHER = ("UserPromptSubmit", "Stop")
_HOW_TO_TRUST = "start Codex, run /hooks and trust them there."
_PATCH_PROGRAMS = ("apply_patch", "applypatch")  # Codex puts both on its shell's PATH
_QUOTING = str.maketrans("", "", "'\"\\\n$")  # which may stand in the middle of a program's name
_OWN_COMMAND = (
    "<user_shell_command>",
    r"\n<command>\n(.*?)\n</command>\n<result>\n(.*)\n</result>\n</user_shell_command>",
)
_SCRIPT_NOTE = (
    "The call ran, so don't repeat it. A plugin rewrote its output, which Codex can only throw as an error, "
    "so unless you caught that, the rest of the script did not run. The output:"
)


class Codex(ClaudeLike):
    name, title, program = "codex", "Codex", "codex"
    installer = "tenterhook_plugins.clients.codex:CodexInstaller"
    traits = Traits(shows_calls=True, describes_project=True, hook_folder=".codex", types_unseen=True)
    # A command that failed is a PostToolUse too, since only the rollout file says that it failed.
    events: Mapping[str, type[Event]] = {
        name: kind
        for name, kind in CLAUDE_EVENTS.items()
        if name not in ("PostToolUseFailure", "Notification")
    }
    max_context = 10_000  # past that, it cuts out the middle
    command_variables = ("CODEX_TOOL_CALL_ID", "CODEX_THREAD_ID")

    def read(self, payload: Json, **known: Any) -> list[Event]:
        if payload["hook_event_name"] == "UserPromptSubmit":
            known["prompt_id"] = payload.get("turn_id")
        elif payload["hook_event_name"] == "PostToolUse" and payload.get("tool_name") == "Bash":
            known["exit_code"] = _exit_code(payload)
        [event] = super().read(payload, **known)
        return [*_as_our_calls(event)] if isinstance(event, ToolEvent) else [event]

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        """Codex takes a rewrite only as JSON, and would run the original if that were void."""
        return False

    def veto(self, payload: Json, answer: Answer) -> str | None:
        event = answer.event
        if not isinstance(event, PreToolUse):
            return super().veto(payload, answer)
        if any(None in found for found in _shell_patches(event)):
            return (
                "This command's patch, or the folder for it, cannot be worked out. Use the apply_patch tool."
            )
        if payload["tool_name"] == "Bash" and event.tool_name != "Bash" and answer.outcome.decision == "ask":
            # Codex may send this patch again as a call of its own, which one approval would not cover.
            return f"{answer.reason}\n\nUse the apply_patch tool for this, so that the person can be asked."
        return None

    def dispatch(self, hooks: Hooks, event: Event, proceed: Proceed) -> Outcome:
        if isinstance(event, UserPromptSubmit) and event.source == "user":
            return refusal_for_commands(self, hooks, event, proceed, *_OWN_COMMAND) or proceed(event)
        return proceed(event)

    def carry_over(self, hooks: Hooks, answer: Answer) -> Answer:
        """Keep notices for the next reply, since the model reads all that comes with an exit status."""
        event, outcome = answer.event, answer.outcome
        if not _is_said_by_exit(answer) or isinstance(event, UserPromptSubmit):
            return Answer(event, release_notes(self, hooks, event, "notice", outcome))
        notices = [note for note in outcome.notes if note.kind in ("notice", "error")]
        if outcome.decision == "ask":  # beside a later call, our notice of how to approve would mislead
            notices = [note for note in notices if note.plugin != US]
        hold_notes(self, hooks, event, "notice", notices)
        others = tuple(note for note in outcome.notes if note.kind not in ("notice", "error"))
        return Answer(event, outcome.replace(notes=others))

    def context_size(self, answer: Answer) -> int:
        return 0 if _is_said_by_exit(answer) else len((answer.feedback or "").encode(errors="replace"))

    def reply(self, payload: Json, answer: Answer) -> Json | ExitReply | None:
        reply = self.json_reply(payload, answer)
        if _is_said_by_exit(answer):
            # An entry that ends in `|| true` loses the status, and Codex then reads the JSON.
            return ExitReply(_exit_text(payload, answer), stdout=json.dumps(reply, ensure_ascii=False))
        return reply or None

    def parts(self, payload: Json, answer: Answer) -> tuple[Json, Json]:
        top, specific = super().parts(payload, answer)
        event = answer.event
        if isinstance(event, ToolEvent):
            top = {"systemMessage": answer.message}  # it cannot end the turn
        if isinstance(event, PreToolUse) and not answer.reason:
            specific = {"additionalContext": answer.context}  # it counts a bare allow as a failed hook
        elif isinstance(event, PermissionRequest) and specific["decision"]:
            specific["decision"].pop("interrupt", None)
        elif isinstance(event, PostToolUse) and answer.new_output is not None:
            top, specific = top | {"decision": "block", "reason": _exit_text(payload, answer)}, {}
        elif isinstance(event, PostToolUse):
            # A block's reason would take the result's place, so an objection travels as context.
            specific = {"additionalContext": answer.feedback}
        return top, specific

    def folders(self, project_dir: str) -> Folders:
        own = _user_folder()
        return Folders(
            guarded_names=tuple(f".codex/{name}" for name in _FILES),
            guarded=(*(f"{own}/{name}" for name in _FILES), "/etc/codex/"),
        )


def _is_said_by_exit(answer: Answer) -> bool:
    return bool(answer.new_output if isinstance(answer.event, PostToolUse) else answer.reason)


def _exit_text(payload: Json, answer: Answer) -> str:
    """Return a refusal, the reason to go on, or the text that takes a result's place."""
    if isinstance(answer.event, UserPromptSubmit):  # only the person reads this
        notes = tuple(note for note in answer.outcome.notes if note != answer.reason)
        notices = Answer(answer.event, answer.outcome.replace(notes=notes)).message
        return "\n".join(filter(None, (answer.reason, notices)))
    if not isinstance(answer.event, PostToolUse):
        return answer.feedback or ""
    output = "\n\n".join(filter(None, (answer.new_output, answer.feedback)))
    # Most models call tools from JavaScript, where a replaced result is thrown as an error.
    if any(str(payload.get(key)).startswith("exec-") for key in ("tool_use_id", "parent_tool_use_id")):
        return f"{_SCRIPT_NOTE}\n{output}"
    return output


def _exit_code(payload: Json) -> int | None:
    """Look a command's status up in the session's rollout file, since no payload has it."""
    path, call = payload.get("transcript_path"), payload.get("tool_use_id")
    if not (isinstance(path, str) and os.path.isfile(path) and call):
        return None
    word = f'"id":{json.dumps(call)}'
    for record in last_records(path, word, awaited=word, seconds=_MAX_ROLLOUT_WAIT_SECONDS):
        item = nested(record, "payload", "item")
        if nested(item, "id") == call and type(code := item.get("exit_code")) is int:
            return code
    return None


def _as_our_calls(event: ToolEvent) -> list[ToolEvent]:
    if event.tool_name == "view_image":
        return [file_call(event, "Read", {"file_path": event.tool_input.get("path")}, below(event.cwd))]
    if event.tool_name == "apply_patch":
        if not isinstance(patch := event.tool_input.get("command"), str):
            raise TypeError("apply_patch needs its patch in tool_input.command.")
        return patch_calls(event, patch, below(event.cwd), Dialect())
    calls = [event]
    for patch, folder in _shell_patches(event):
        if patch is not None and folder is not None:
            # The command's own event has its output.
            quiet = event.replace(tool_response="") if isinstance(event, PostToolUse) else event
            calls += patch_calls(quiet, patch, below(folder), Dialect())
    return calls


def _shell_patches(event: ToolEvent) -> list[tuple[str | None, str | None]]:
    """List each patch that a command line applies, with each folder where it could. None is unknown."""
    line = event.tool_input.get("command") if event.tool_name == "Bash" else None
    if not (isinstance(line, str) and "patch" in line.translate(_QUOTING).lower()):
        return []
    found = []
    for command in parse(line, cwd=event.cwd).commands():
        if command.program in _PATCH_PROGRAMS and not command.remote and not command.dry_run:
            patch = command.inputs[0] if command.args and command.inputs else command.stdin or ""
            # Only an added line may hold what running alone can tell.
            is_known = "*** Begin Patch" in patch and " File: " in patch
            is_known &= not any(UNKNOWN in row for row in patch.split("\n") if not row.startswith("+"))
            found += [(patch if is_known else None, folder) for folder in command.folders]
    return found


# Its settings


class CodexInstaller(Installer):
    continues_by_exit_status = True

    def paths(self, scope: str) -> list[str]:
        if scope == "user":
            return [os.path.abspath(os.path.join(_user_folder(), "hooks.json"))]
        here, read = os.path.abspath(_FILE), _in_main_checkout(os.path.abspath(_FILE))
        if scope == "shared" or here == read:
            return [here]  # what is committed here reaches the main checkout through git
        is_committed = any(entry.shared for entry in self.entries(here))
        return [read] if is_committed else [read, here]

    def sources(self) -> dict[str, str]:
        read = [_in_main_checkout(os.path.join(folder, _FILE)) for folder in _project_layers()]
        return {**dict.fromkeys(read, "project"), self.paths("user")[0]: "user"}

    def handler(self, entry: Entry) -> Json:
        if entry.event == "SessionEnd":
            entry = entry._replace(timeout=_MAX_SESSION_END_SECONDS)
        return super().handler(entry) | ({"onFailure": "block"} if entry.guards else {})

    def write(self, path: str, entries: Sequence[Entry]) -> dict[str, str | None]:
        changes = super().write(path, entries)
        # In a worktree, Codex reads the main checkout's file only if there is a .codex folder here too.
        if path not in (os.path.abspath(_FILE), *self.paths("user")) and not os.path.isdir(".codex"):
            changes[os.path.abspath(".codex/.keep")] = ""
        return changes

    def invocation(self, entry: Entry) -> list[str]:
        shell = pwd.getpwuid(os.getuid()).pw_shell
        if os.path.basename(shell) not in ("bash", "zsh"):
            shell = "/bin/sh"
        # `doctor` gives it a socket as stdin, for which bash would read .bashrc unless SHLVL is set.
        return ["/usr/bin/env", "SHLVL=1", shell, "-c", entry.command]

    def is_pinned(self, path: str, listing: Listing) -> bool:
        return bool(_state_of(_read_toml(os.path.join(_user_folder(), "config.toml")), path, listing))

    def advice(self, scope: str) -> list[str]:
        lines = [f"Codex silently skips new and changed hooks until you trust them: {_HOW_TO_TRUST}"]
        if scope != "user":
            lines.append("Codex reads the file only in a project that you have told it to trust.")
        here = os.path.abspath(_FILE)
        if scope == "shared" and (read := _in_main_checkout(here)) != here:
            lines.append(
                f"In this worktree Codex reads {read}, so the change counts once it is merged there."
            )
        return lines

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        here = os.path.abspath(_FILE)
        if here not in self.sources() and not entries and self.setting(here, "hooks") and self.entries(here):
            yield Finding(
                "problem",
                f"In a linked worktree Codex reads {_in_main_checkout(here)}, and not {here}. "
                "Run `tenterhook install codex --project`, or merge the shared file.",
            )
        if not entries:
            return
        own_config = os.path.join(_user_folder(), "config.toml")
        config, requirements = _read_toml(own_config), _read_toml(_REQUIREMENTS)
        layers = [os.path.join(folder, ".codex/config.toml") for folder in _project_layers()]
        for path in (own_config, _REQUIREMENTS, *layers):
            if any(nested(_read_toml(path), "features", name) is False for name in ("hooks", "codex_hooks")):
                yield Finding("problem", f"{path} switches all hooks off.")
        if requirements.get("allow_managed_hooks_only") is True:
            yield Finding("problem", f"{_REQUIREMENTS} sets allow_managed_hooks_only, so Codex skips ours.")
        for path in dict.fromkeys(entry.path for entry in entries):
            if flaw := _flaw(path):
                yield Finding("problem", f"Codex drops every hook in {path}: {flaw}.")
            if self.sources()[path] == "project" and not _is_trusted_project(config):
                yield Finding("warning", f"Codex skips {path} until you tell it to trust this project.")
            yield from _hook_trust(
                [each.listing for each in entries if each.path == path and each.listing], path, config
            )


def _flaw(path: str) -> str | None:
    """Find a fault in the file. Codex reads it strictly, and one fault anywhere costs every hook."""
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


def _hook_trust(ours: Sequence[Listing], path: str, config: Json) -> Iterator[Finding]:
    off, stale, new = [], [], []
    for listing in ours:
        state = _state_of(config, path, listing)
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
            f"so Codex skips them: {_HOW_TO_TRUST}",
        )
    if new:
        yield Finding(
            "warning", f"Codex skips the hooks for {', '.join(new)} until you trust them: {_HOW_TO_TRUST}"
        )


def _state_of(config: Json, path: str, listing: Listing) -> Any:
    """Look up the person's decision on a hook, which Codex knows by its file, event and position."""
    place = ":".join([_label(listing), *map(str, listing.position)])
    names = (path, os.path.join(canonical(os.path.dirname(path)), os.path.basename(path)))
    return next(filter(None, (nested(config, "hooks", "state", f"{name}:{place}") for name in names)), None)


def _label(listing: Listing) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", listing.event).lower()


def _hash(listing: Listing) -> str:
    """Compute Codex's `trusted_hash`: a digest of the handler with its defaults filled in."""
    known = ("type", "command", "timeout", "async", "statusMessage", "onFailure", "additionalContextLimit")
    handler = {"timeout": 600, "async": False} | {
        key: value for key, value in listing.handler.items() if key in known and value is not None
    }
    identity: Json = {"event_name": _label(listing), "hooks": [handler]}
    if listing.matcher and listing.event not in _WITHOUT_MATCHER:
        identity["matcher"] = listing.matcher
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _is_trusted_project(config: Json) -> bool:
    root = project_root()
    folders = (os.getcwd(), root, _in_main_checkout(root))
    levels = (nested(config, "projects", folder, "trust_level") for folder in folders)
    return next(filter(None, levels), None) == "trusted"


def _read_toml(path: str) -> Json:
    try:
        return tomllib.loads(read_text(path)) if os.path.exists(path) else {}
    except tomllib.TOMLDecodeError as error:
        raise TenterhookError(f"{path} cannot be read, so Codex's trust was not checked: {error}") from None


def _user_folder() -> str:
    return os.path.abspath(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))


def _project_layers() -> list[str]:
    """List the folders that have a .codex, from here up to the top of the checkout."""
    return [folder for folder in project_folders() if os.path.isdir(os.path.join(folder, ".codex"))]


def _in_main_checkout(path: str) -> str:
    """Return a linked worktree's path as it is in the main checkout. Any other stays as it is."""
    checkout = find_checkout(".")
    if checkout is None or not checkout.linked or checkout.main_root == checkout.common_dir:
        return path
    return os.path.normpath(os.path.join(checkout.main_root, os.path.relpath(path, checkout.root)))

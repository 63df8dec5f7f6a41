"""Reads what each hook meant by its exit status and its output, and merges the replies to one event."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tenterhook import Block, Event, PermissionRequest, PostToolUse, PreToolUse, Stop, SubagentStop

from .settings import Handler

MAX_STDOUT = 16_000_000  # bytes; room for the largest result that a hook might hand back
_MAX_TEXT = 10_000  # characters of one reason, context or message
_MAX_QUOTE = 1_000
_GATES = ("UserPromptSubmit", "PreToolUse", "PermissionRequest")
_RESULT_EVENTS = ("PostToolUse", "PostToolUseFailure")
_CANNOT_BLOCK = ("SessionStart", "SubagentStart", "PreCompact", "Notification", "SessionEnd")
_PRINTS_CONTEXT = ("SessionStart", "UserPromptSubmit")
# A guard without jq, or with [[ under dash, exits 0. For a missing script, dash and Python exit 2.
_SHELL_ERROR = re.compile(
    r"(?im): (command )?not found$|: can't open file|: (bad substitution|unbound variable)$"
    r"|: (line )?\d+: (.{0,200}: )?(cannot open|(arithmetic )?syntax error|unexpected (EOF|operator|argument)"
    r"|illegal number|too many arguments|missing `?\]|.{0,40}(operator|integer( expression)?) expected)"
)
# Fields of a response that hold the same text. A hook may know only one of the two.
_SAME_TEXT = (("stdout", "output"), ("content", "filenames"))

# A key's type, or the values that it may have.
_Shape = dict[str, type | tuple[str, ...]]

_TOP: _Shape = {
    "continue": bool,
    "stopReason": str,
    "suppressOutput": bool,
    "systemMessage": str,
    "decision": ("approve", "block"),
    "reason": str,
    "hookSpecificOutput": dict,
}
_AFTER_A_TOOL: _Shape = {
    "additionalContext": str,
    "updatedToolOutput": object,
    "updatedMCPToolOutput": object,
}
_SPECIFIC: dict[str, _Shape] = {
    "SessionStart": {"additionalContext": str},
    "UserPromptSubmit": {"additionalContext": str},
    "PreToolUse": {
        "additionalContext": str,
        "permissionDecision": ("allow", "deny", "ask", "defer"),
        "permissionDecisionReason": str,
        "updatedInput": dict,
    },
    "PermissionRequest": {"decision": dict},
    "PostToolUse": _AFTER_A_TOOL,
    "PostToolUseFailure": _AFTER_A_TOOL,
    "Stop": {"additionalContext": str},
    "SubagentStart": {"additionalContext": str},
    "SubagentStop": {"additionalContext": str},
    "PreCompact": {},
    "Notification": {"additionalContext": str},
    "SessionEnd": {},
}
_PERMISSION: _Shape = {"behavior": ("allow", "deny"), "message": str, "interrupt": bool, "updatedInput": dict}
_KNOWN_KEYS = {key for shape in (_TOP, *_SPECIFIC.values()) for key in shape}
_TYPE_NAMES: dict[object, str] = {bool: "true or false", str: "a string", dict: "an object"}
_TEXT_AROUND_JSON = "printed text around its JSON, which belongs alone on stdout"
_JSON_REPLY_START = re.compile(r'\{\s*"(?:' + "|".join(sorted(_KNOWN_KEYS)) + r')"\s*:')


@dataclass(frozen=True)
class HookOutput:
    """Holds how a hook's command ended, and what it printed."""

    status: int | None
    """Negative for a signal. None if it never started or never ended; then `stderr` says so."""
    stdout: bytes = b""
    stderr: bytes = b""
    is_truncated: bool = False
    """There was more on stdout than this."""


class HookReply:
    """Interprets one hook's output. Each of `block`, `halt`, `ask` and `allow` is a reason, or None."""

    block: str | None = None
    halt: str | None = None
    ask: str | None = None
    allow: str | None = None
    context: str | None = None
    tool_input: dict[str, Any] | None = None
    output: str | None = None

    def __init__(self, handler: Handler, event: Event, ended: HookOutput) -> None:
        self.handler = handler
        self.notices: list[str] = []
        self._event, self._name, self._status = event, event.hook_event_name, ended.status
        self._stderr = _decode(ended.stderr)
        if ended.is_truncated:
            self._read_truncated(ended.stdout)
        else:
            self._read(_decode(ended.stdout))
        self._read_status()
        if self._name in _CANNOT_BLOCK and (reason := self.block or self.halt):
            self._add_notice(f"cannot block that event, but said: {reason}")
            self.block = self.halt = None

    def _read(self, stdout: str) -> None:
        try:
            answer = _JsonReply(stdout, self._name)
            self._read_specific(answer.specific)
        except (ValueError, RecursionError) as error:
            self._fail(f"{error}, so its answer is ignored")
            if not (stdout.startswith("{") and stdout.endswith("}")):  # Claude Code reads it as text
                self._take_as_context(stdout)
            return
        if not answer.is_json:
            self._take_as_context(stdout)
        for key in answer.misplaced:
            self._add_notice(f'printed "{key}" in a place where {self._name} ignores it.')
        self._read_top(answer.top)

    def _take_as_context(self, stdout: str) -> None:
        if self._status == 0 and self._name in _PRINTS_CONTEXT:
            self.context = _shorten(stdout)

    def _read_specific(self, fields: dict[str, Any]) -> None:
        self._read_output(fields)
        self.context = _shorten(fields.get("additionalContext"))
        self.tool_input = fields.get("updatedInput")
        reason = _shorten(fields.get("permissionDecisionReason"))
        match fields:
            case {"permissionDecision": "deny"}:
                self._refuse(reason)
            case {"permissionDecision": "defer"}:
                self.block = self.halt = f"The {self.handler} deferred this call, so it has not run."
            case {"permissionDecision": "ask"}:
                self.ask = reason or f"the {self.handler} asks"
            case {"permissionDecision": "allow"}:
                self.allow = reason or f"allowed by the {self.handler}"
            case {"decision": {"behavior": "deny"} as decision}:
                self._refuse(_shorten(decision.get("message")))
                self.halt = self.block if decision.get("interrupt") else None
            case {"decision": {"updatedInput": new}} if new != vars(self._event)["tool_input"]:
                self._add_notice(
                    "sent updatedInput, which is refused together with its allow: the gates have already "
                    "judged this call. Rewrite it in a PreToolUse hook."
                )
            case {"decision": _}:
                self.allow = f"allowed by the {self.handler}"

    def _read_output(self, fields: dict[str, Any]) -> None:
        new, for_mcp = fields.get("updatedToolOutput"), fields.get("updatedMCPToolOutput")
        if new is None and for_mcp is not None:
            if vars(self._event)["tool_name"].startswith("mcp__"):
                new = for_mcp
            else:
                self._add_notice("sent updatedMCPToolOutput, which is for MCP tools. Use updatedToolOutput.")
        self.output = None if new is None else _replacement_text(new, self._event)

    def _read_top(self, fields: dict[str, Any]) -> None:
        if message := _shorten(fields.get("systemMessage")):
            self.notices.append(message)
        if fields.get("continue") is False:
            self.halt = _shorten(fields.get("stopReason")) or f"Stopped by the {self.handler}"
        if fields.get("decision") == "block" and not self.block:
            self._refuse(_shorten(fields.get("reason")))
        elif fields.get("decision") == "approve" and self._name == "PreToolUse":
            self.allow = self.allow or _shorten(fields.get("reason")) or f"allowed by the {self.handler}"

    def _read_status(self) -> None:
        said = f": {_shorten(self._stderr, _MAX_QUOTE)}" if self._stderr else ""
        if self._status is None:
            self._fail(self._stderr)
        elif self._status < 0:
            self._fail(f"was killed by signal {-self._status}{said}")
        elif self._status not in (0, 2):
            self._fail(f"exited with status {self._status}{said}")
        elif _SHELL_ERROR.search(self._stderr[:_MAX_TEXT]):
            self._add_notice(f"may be broken. It exited with status {self._status}{said}")
        # After a tool, older hooks exit 2 only to have their JSON context delivered.
        only_context = self._name in _RESULT_EVENTS and self.context and not self._stderr
        if self._status == 2 and not self.block and not only_context:
            self._refuse(None)

    def _read_truncated(self, start: bytes) -> None:
        problem = f"printed more than {MAX_STDOUT:,} bytes, so its answer cannot be read"
        self._fail(problem)
        if _decode(start[:_MAX_TEXT]).startswith("{"):  # our limit must not cost a refusal or a redaction
            if self._name in _GATES:
                self.block = f"The {self.handler} {problem}."
            elif self._name in _RESULT_EVENTS:
                self.output = f"[Output withheld. The {self.handler} {problem}.]"

    def _refuse(self, reason: str | None) -> None:
        stderr = _shorten(self._stderr) if self._status == 2 else None
        self.block = reason or stderr or f"Blocked by the {self.handler}"

    def _fail(self, problem: str) -> None:
        self._add_notice(problem)
        if self.handler.fails_closed and self._name in _GATES + _RESULT_EVENTS and self._status != 2:
            self.block = self.block or self.notices[-1]

    def _add_notice(self, text: str) -> None:
        self.notices.append(f"The {self.handler} {text}")


class MergedReply:
    """Merges replies in the order of the files, and passes on their notices and context.

    The rest is for the hookimpl to return.
    """

    def __init__(self, event: Event, replies: list[HookReply]) -> None:
        self._replies = replies
        for reply in replies:
            for notice in reply.notices:
                event.notify(notice)
        if isinstance(event, Stop | SubagentStop):  # where context, too, sends the agent back to work
            reasons = [text for reply in replies for text in (reply.block, reply.context)]
            context = []
        else:
            reasons = [reply.block for reply in replies]
            context = [reply.context for reply in replies]
        for text in filter(None, context):
            event.add_context(text)
        halt = _joined(reply.halt for reply in replies)
        self.halt = Block(halt, halt=True) if halt else None
        self.block = None
        if any(reasons):
            self.block = Block(_joined([*reasons, *(reply.halt for reply in replies)]), halt=bool(halt))
        elif halt and isinstance(event, Stop | SubagentStop):
            event.notify(halt)
        rewrites = [reply.tool_input for reply in replies if reply.tool_input is not None]
        self.tool_input = rewrites[-1] if rewrites else None
        self.output = next((reply.output for reply in reversed(replies) if reply.output is not None), None)
        if not (self.block and isinstance(event, PreToolUse)):
            self._report_lost_rewrites(event)

    def ask_or_allow(self, event: PreToolUse | PermissionRequest) -> None:
        final = event.tool_input if self.tool_input is None else self.tool_input
        for reply in self._replies:
            approved = event.tool_input if reply.tool_input is None else reply.tool_input
            if reply.ask:
                event.ask(reply.ask)
            elif reply.allow and approved == final:  # an allow holds only for the input that its hook meant
                event.allow(reply.allow)

    def _report_lost_rewrites(self, event: Event) -> None:
        """Report each rewrite that a later one replaced, lest one of two redactors stop working unnoticed."""
        for reply in self._replies:
            if reply.tool_input not in (None, self.tool_input) or reply.output not in (None, self.output):
                event.notify(f"The rewrite by the {reply.handler} is lost, since a later hook made one too.")


def _joined(texts: Iterable[str | None]) -> str:
    return "\n".join(dict.fromkeys(filter(None, texts)))


class _JsonReply:
    """Checks a hook's JSON, and raises ValueError for what Claude Code would discard.

    `top` and `specific` hold only keys that mean something on this event, each with a valid value.
    """

    def __init__(self, stdout: str, event_name: str) -> None:
        top = _parse(stdout)
        self.is_json = top is not None
        self.misplaced: list[str] = []
        self.top = self._pick(top or {}, _TOP)
        specific = self.top.get("hookSpecificOutput", {"hookEventName": event_name})
        if specific.get("hookEventName") != event_name:
            raise ValueError(f'printed a hookSpecificOutput without "hookEventName": "{event_name}"')
        self.specific = self._pick(specific, _SPECIFIC[event_name])
        if "decision" in self.specific:
            self.specific["decision"] = self._pick({"behavior": None, **specific["decision"]}, _PERMISSION)

    def _pick(self, given: dict[str, Any], shape: _Shape) -> dict[str, Any]:
        self.misplaced += [key for key in given if key in _KNOWN_KEYS and key not in shape]
        picked = {key: value for key, value in given.items() if key in shape}
        for key, value in picked.items():
            wanted = shape[key]
            if not (value in wanted if isinstance(wanted, tuple) else isinstance(value, wanted)):
                words = " or ".join(map(repr, wanted)) if isinstance(wanted, tuple) else _TYPE_NAMES[wanted]
                raise ValueError(f'printed JSON whose "{key}" must be {words}, not {json.dumps(value):.80}')
        return picked


def _parse(stdout: str) -> dict[str, Any] | None:
    """Return the JSON object that a hook printed, or None for plain text."""
    if not stdout.startswith("{"):
        if _JSON_REPLY_START.search(stdout):
            raise ValueError(_TEXT_AROUND_JSON)
        return None
    try:
        parsed: dict[str, Any] = json.loads(stdout, parse_constant=_reject_constant)
    except (ValueError, RecursionError) as error:
        if str(error).startswith("Extra data"):
            raise ValueError(_TEXT_AROUND_JSON) from None
        raise ValueError(f"printed malformed JSON ({error})") from None
    return parsed


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _replacement_text(new: Any, event: Event) -> str | None:
    """Return the text of a hook's `updatedToolOutput`, or None if it changes nothing."""
    old = vars(event).get("tool_response")
    if new == old:
        return None
    if isinstance(new, dict) and isinstance(old, dict):
        for first, second in _SAME_TEXT:
            if first in new and second in new and old.get(first) and old.get(second):
                only_second_changed = new[first] == old[first] and new[second] != old[second]
                stale = first if only_second_changed else second
                new = {key: value for key, value in new.items() if key != stale}
    match new:
        case {"type": "text", "file": {"content": str(text)}} | {"numFiles": _, "content": str(text)}:
            return text  # from Read or Grep
        case {"numFiles": _, "filenames": list(names)}:  # from Glob, or Grep that lists files
            return "\n".join(map(str, names))
    return PostToolUse(tool_name="", tool_response=new).output


def _decode(output: bytes) -> str:
    return output.decode("utf-8-sig", "replace").strip()


def _shorten(text: str | None, limit: int = _MAX_TEXT) -> str | None:
    """Keep the head and tail of a long text. Return None for a blank one."""
    if not text or text.isspace():
        return None
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[... {len(text) - limit:,} characters cut ...]\n{text[-(limit // 2) :]}"

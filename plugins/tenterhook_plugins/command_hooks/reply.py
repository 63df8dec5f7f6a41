"""What one hook meant by its exit status and its output."""

import asyncio
import json
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from tenterhook import (
    Block,
    Event,
    PermissionRequest,
    PostToolUse,
    PreToolUse,
    ProcessGroup,
    Stop,
    SubagentStop,
)

from .settings import Handler

# The JSON that a hook prints, checked as strictly as Claude Code checks it.

# A key's type, or the values that it may have.
Shape = dict[str, type | tuple[str, ...]]

_TOP: Shape = {
    "continue": bool,
    "stopReason": str,
    "suppressOutput": bool,
    "systemMessage": str,
    "decision": ("approve", "block"),
    "reason": str,
    "hookSpecificOutput": dict,
}
_AFTER_A_TOOL: Shape = {"additionalContext": str, "updatedToolOutput": object, "updatedMCPToolOutput": object}
_SPECIFIC: dict[str, Shape] = {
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
_PERMISSION: Shape = {"behavior": ("allow", "deny"), "message": str, "interrupt": bool, "updatedInput": dict}
_KNOWN = {key for shape in (_TOP, *_SPECIFIC.values()) for key in shape}
_TYPE_NAMES: dict[object, str] = {bool: "true or false", str: "a string", dict: "an object"}
_AN_ANSWER = re.compile(r'\{\s*"(?:' + "|".join(sorted(_KNOWN)) + r')"\s*:')


class Answer:
    """`top` and `specific` hold only keys that mean something on this event, each with a valid value.

    Raises ValueError for output that Claude Code would discard.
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

    def _pick(self, given: dict[str, Any], shape: Shape) -> dict[str, Any]:
        self.misplaced += [key for key in given if key in _KNOWN and key not in shape]
        picked = {key: value for key, value in given.items() if key in shape}
        for key, value in picked.items():
            wanted = shape[key]
            if not (value in wanted if isinstance(wanted, tuple) else isinstance(value, wanted)):
                words = " or ".join(map(repr, wanted)) if isinstance(wanted, tuple) else _TYPE_NAMES[wanted]
                raise ValueError(f'printed JSON whose "{key}" must be {words}, not {json.dumps(value):.80}')
        return picked


def _parse(stdout: str) -> dict[str, Any] | None:
    """None for plain text."""
    if not stdout.startswith("{"):
        if _AN_ANSWER.search(stdout):
            raise ValueError("printed text around its JSON, which belongs alone on stdout")
        return None
    try:
        parsed: dict[str, Any] = json.loads(stdout, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        if str(error).startswith("Extra data"):
            raise ValueError("printed text around its JSON, which belongs alone on stdout") from None
        raise ValueError(f"printed malformed JSON ({error})") from None
    return parsed


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


# An event in Claude Code's terms, and a hook's replacement for a result in ours.

# Fields that Claude Code does not send. Some would put a second copy of a long text on stdin.
_OURS = {"dry_run", "host", "messages", "metadata", "original_input", "output", "output_size", "project_dir"}
# Fields of a response that hold the same text. A hook may know only one of the two.
_TWINS = (("stdout", "output"), ("content", "filenames"))


def stdin_for(event: Event) -> bytes:
    fields = {name: value for name, value in vars(event).items() if name not in _OURS and value is not None}
    if event.hook_event_name == "PermissionRequest":
        fields["permission_suggestions"] = []
    if event.hook_event_name == "PreCompact":
        fields["custom_instructions"] = None
    if (tool := fields.get("tool_name", "")).startswith("mcp__"):
        fields["mcp_server"] = {"name": tool.split("__")[1]}
    # No spaces, as in Claude Code: some hooks grep for '"tool_name":"Bash"'.
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True)
    return f"{text}\n".encode(errors="backslashreplace")  # which spells a lone surrogate as JSON does


def text_of(new: Any, event: Event) -> str | None:
    """The text of a hook's `updatedToolOutput`, or None if it changes nothing."""
    old = vars(event).get("tool_response")
    if new == old:
        return None
    if isinstance(new, dict) and isinstance(old, dict):
        for first, second in _TWINS:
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


# One hook's command, within bounds of time and memory, for an async caller.

MAX_STDOUT = 16_000_000  # bytes; room for the largest result that a hook might hand back
MAX_STDERR = 1_000_000


class Finished(NamedTuple):
    status: int | None
    """Negative for a signal. None if it never started or never ended; then `stderr` says so."""
    stdout: bytes = b""
    stderr: bytes = b""
    flooded: bool = False
    """There was more on stdout than this."""


async def run(argv: list[str], stdin: bytes, cwd: str, env: Mapping[str, str], timeout: float) -> Finished:
    stdout, stderr = _Head(MAX_STDOUT), _Head(MAX_STDERR)
    try:
        group = ProcessGroup(argv, stdin=stdin, stdout=stdout.add, stderr=stderr.add, cwd=cwd, env=env)
    except (OSError, ValueError) as error:
        return Finished(None, stderr=f"could not start: {error}".encode(errors="replace"))
    # Threads of its own: in the loop's pool, one hook might have to wait for another.
    threads = ThreadPoolExecutor(max_workers=2)
    waiting = threads.submit(group.wait, timeout)
    try:
        status = await asyncio.shield(asyncio.wrap_future(waiting))
    except BaseException:
        await asyncio.shield(asyncio.wrap_future(threads.submit(group.end)))
        raise
    finally:
        threads.shutdown(wait=False)
    if status is None:
        return Finished(None, stderr=f"timed out after {timeout:g} s".encode())
    return Finished(status, bytes(stdout.kept), bytes(stderr.kept), stdout.size > MAX_STDOUT)


class _Head:
    """The start of some output, and its whole size."""

    def __init__(self, limit: int) -> None:
        self.kept, self.size, self._limit = bytearray(), 0, limit

    def add(self, chunk: bytes) -> None:
        self.kept += chunk[: max(0, self._limit - self.size)]
        self.size += len(chunk)


# What one hook meant by its exit status and its output.

MAX_TEXT = 10_000  # characters of one reason, context or message
_MAX_QUOTE = 1_000
_GATES = ("UserPromptSubmit", "PreToolUse", "PermissionRequest")
_RESULT_EVENTS = ("PostToolUse", "PostToolUseFailure")
_CANNOT_BLOCK = ("SessionStart", "SubagentStart", "PreCompact", "Notification", "SessionEnd")
_PRINTS_CONTEXT = ("SessionStart", "UserPromptSubmit")
# A guard without jq, or with [[ under dash, exits 0. For a missing script, dash and Python exit 2.
_BROKEN = re.compile(
    r"(?im): (command )?not found$|: can't open file|: (bad substitution|unbound variable)$"
    r"|: (line )?\d+: (.{0,200}: )?(cannot open|(arithmetic )?syntax error|unexpected (EOF|operator|argument)"
    r"|illegal number|too many arguments|missing `?\]|.{0,40}(operator|integer( expression)?) expected)"
)


class Reply:
    """Each of `block`, `halt`, `ask` and `allow` is a reason, or None."""

    block: str | None = None
    halt: str | None = None
    ask: str | None = None
    allow: str | None = None
    context: str | None = None
    tool_input: dict[str, Any] | None = None
    output: str | None = None

    def __init__(self, handler: Handler, event: Event, finished: Finished) -> None:
        self.handler = handler
        self.notices: list[str] = []
        self._event, self._name, self._status = event, event.hook_event_name, finished.status
        self._stderr = _decode(finished.stderr)
        if finished.flooded:
            self._flooded(finished.stdout)
        else:
            self._read(_decode(finished.stdout))
        self._judge_status()
        if self._name in _CANNOT_BLOCK and (reason := self.block or self.halt):
            self._tell(f"cannot block that event, but said: {reason}")
            self.block = self.halt = None

    def _read(self, stdout: str) -> None:
        try:
            answer = Answer(stdout, self._name)
            self._read_specific(answer.specific)
        except (ValueError, RecursionError) as error:
            self._fail(f"{error}, so its answer is ignored")
            if not (stdout.startswith("{") and stdout.endswith("}")):  # Claude Code reads it as text
                self._take_as_context(stdout)
            return
        if not answer.is_json:
            self._take_as_context(stdout)
        for key in answer.misplaced:
            self._tell(f'printed "{key}" in a place where {self._name} ignores it.')
        self._read_top(answer.top)

    def _take_as_context(self, stdout: str) -> None:
        if self._status == 0 and self._name in _PRINTS_CONTEXT:
            self.context = _fit(stdout)

    def _read_specific(self, fields: dict[str, Any]) -> None:
        self._read_output(fields)
        self.context = _fit(fields.get("additionalContext"))
        self.tool_input = fields.get("updatedInput")
        reason = _fit(fields.get("permissionDecisionReason"))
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
                self._refuse(_fit(decision.get("message")))
                self.halt = self.block if decision.get("interrupt") else None
            case {"decision": {"updatedInput": new}} if new != vars(self._event)["tool_input"]:
                self._tell(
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
                self._tell("sent updatedMCPToolOutput, which is for MCP tools. Use updatedToolOutput.")
        self.output = None if new is None else text_of(new, self._event)

    def _read_top(self, fields: dict[str, Any]) -> None:
        if message := _fit(fields.get("systemMessage")):
            self.notices.append(message)
        if fields.get("continue") is False:
            self.halt = _fit(fields.get("stopReason")) or f"Stopped by the {self.handler}"
        if fields.get("decision") == "block" and not self.block:
            self._refuse(_fit(fields.get("reason")))
        elif fields.get("decision") == "approve" and self._name == "PreToolUse":
            self.allow = self.allow or _fit(fields.get("reason")) or f"allowed by the {self.handler}"

    def _judge_status(self) -> None:
        said = f": {_fit(self._stderr, _MAX_QUOTE)}" if self._stderr else ""
        if self._status is None:
            self._fail(self._stderr)
        elif self._status < 0:
            self._fail(f"was killed by signal {-self._status}{said}")
        elif self._status not in (0, 2):
            self._fail(f"exited with status {self._status}{said}")
        elif _BROKEN.search(self._stderr[:MAX_TEXT]):
            self._tell(f"may be broken. It exited with status {self._status}{said}")
        # After a tool, older hooks exit 2 only to have their JSON context delivered.
        only_context = self._name in _RESULT_EVENTS and self.context and not self._stderr
        if self._status == 2 and not self.block and not only_context:
            self._refuse(None)

    def _flooded(self, start: bytes) -> None:
        problem = f"printed more than {MAX_STDOUT:,} bytes, so its answer cannot be read"
        self._fail(problem)
        if _decode(start[:MAX_TEXT]).startswith("{"):  # our limit must not cost a refusal or a redaction
            if self._name in _GATES:
                self.block = f"The {self.handler} {problem}."
            elif self._name in _RESULT_EVENTS:
                self.output = f"[Output withheld. The {self.handler} {problem}.]"

    def _refuse(self, reason: str | None) -> None:
        stderr = _fit(self._stderr) if self._status == 2 else None
        self.block = reason or stderr or f"Blocked by the {self.handler}"

    def _fail(self, problem: str) -> None:
        self._tell(problem)
        if self.handler.fails_closed and self._name in _GATES + _RESULT_EVENTS and self._status != 2:
            self.block = self.block or self.notices[-1]

    def _tell(self, text: str) -> None:
        self.notices.append(f"The {self.handler} {text}")


def _decode(output: bytes) -> str:
    return output.decode("utf-8-sig", "replace").strip()


def _fit(text: str | None, limit: int = MAX_TEXT) -> str | None:
    """None for blank text. A long one keeps its head and tail."""
    if not text or text.isspace():
        return None
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[... {len(text) - limit:,} characters cut ...]\n{text[-(limit // 2) :]}"


# The replies of all hooks as one. Only their order in the files counts, never which finished first.


class Verdict:
    """Tells the person and the model what they are to know. The rest is for the hookimpl to return."""

    def __init__(self, event: Event, replies: list[Reply]) -> None:
        self._replies = replies
        for reply in replies:
            for notice in reply.notices:
                event.notify(notice)
        reasons, context = [reply.block for reply in replies], [reply.context for reply in replies]
        if isinstance(event, Stop | SubagentStop):  # where context, too, sends the agent back to work
            reasons, context = [text for reply in replies for text in (reply.block, reply.context)], []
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
        """One of two redactors would otherwise stop working, and nobody would know."""
        for reply in self._replies:
            if reply.tool_input not in (None, self.tool_input) or reply.output not in (None, self.output):
                event.notify(f"The rewrite by the {reply.handler} is lost, since a later hook made one too.")


def _joined(texts: Iterable[str | None]) -> str:
    return "\n".join(dict.fromkeys(filter(None, texts)))

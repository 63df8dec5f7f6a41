"""What one hook meant by its exit status and its output."""

import re
from typing import Any

from tenterhook import Event

from .answer import Answer
from .handler import Handler
from .payload import text_of
from .process import MAX_STDOUT, Finished

MAX_TEXT = 10_000  # characters of one reason, context or message
_MAX_QUOTE = 1_000
_GATES = ("UserPromptSubmit", "PreToolUse", "PermissionRequest")
_AFTER_A_TOOL = ("PostToolUse", "PostToolUseFailure")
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
        only_context = self._name in _AFTER_A_TOOL and self.context and not self._stderr
        if self._status == 2 and not self.block and not only_context:
            self._refuse(None)

    def _flooded(self, start: bytes) -> None:
        problem = f"printed more than {MAX_STDOUT:,} bytes, so its answer cannot be read"
        self._fail(problem)
        if _decode(start[:MAX_TEXT]).startswith("{"):  # our limit must not cost a refusal or a redaction
            if self._name in _GATES:
                self.block = f"The {self.handler} {problem}."
            elif self._name in _AFTER_A_TOOL:
                self.output = f"[Output withheld. The {self.handler} {problem}.]"

    def _refuse(self, reason: str | None) -> None:
        stderr = _fit(self._stderr) if self._status == 2 else None
        self.block = reason or stderr or f"Blocked by the {self.handler}"

    def _fail(self, problem: str) -> None:
        self._tell(problem)
        if self.handler.fails_closed and self._name in _GATES + _AFTER_A_TOOL and self._status != 2:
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

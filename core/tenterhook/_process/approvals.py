"""Takes the person's yes as the prompt `approve CODE`, in a client that cannot put a question to them.

The code is no secret, since the model reads it in the refusal. What counts is who sends it.
"""

import json
import os
import re
from typing import Any

from tenterhook._engine.engine import KERNEL
from tenterhook._events import ToolEvent, UserPromptSubmit
from tenterhook._hooks import Hooks
from tenterhook._outcome import Note, Outcome
from tenterhook._process.request import Request
from tenterhook.hosts._client import Client, with_notes

MAX_WAITING = 20  # in one session; the oldest lapses
_KEY = "approvals"
_PHRASE = r"(?i)approve\s+([0-9a-f]{6})\b"


class CallApproval:
    """One call's approval. Making this object spends it, so that two calls at once cannot share it."""

    def __init__(self, request: Request, hooks: Hooks, calls: list[ToolEvent]) -> None:
        self._client, self._hooks, self._calls = request.client, hooks, calls
        self._approved: list[str] = []
        with self._client.memory(hooks, calls[0]) as memory:
            waiting = memory.get(_KEY, {})
            self._codes = set(waiting)
            if waiting and (code := self._find_code(waiting)) and waiting[code]["approved"]:
                self._approved = waiting.pop(code)["final"]

    @property
    def given(self) -> bool:
        return bool(self._approved)

    def veto(self, event: ToolEvent, outcome: Outcome) -> str | None:
        """Refuse a call that is not the one approved, and a command that would send a code."""
        if (
            self.given
            and outcome.decision == "ask"
            and self._fingerprint(event, outcome.tool_input) not in self._approved
        ):
            return "A plugin changed this call after the person approved it. Make it again to ask afresh."
        command = str(outcome.tool_input.get("command")) if event.tool_name == "Bash" else ""
        if self._codes and self._codes.intersection(re.findall(_PHRASE, command.lower())):
            return (
                "Only the person can approve a call, by typing the code themselves. No command may send it."
            )
        return None

    def offer(self, outcome: Outcome, finals: list[dict[str, Any]]) -> Outcome:
        """Turn a question into a refusal that says how to answer it.

        :param finals: The inputs of the calls, after rewrites.
        """
        pairs = list(zip(self._calls, finals, strict=True))
        shown = "\n".join(_describe_call(call, tool_input) for call, tool_input in pairs)
        if outcome.secrets:  # which neither the state nor a notice may hold
            shown = f"The refused {outcome.tool_name} call that holds {', '.join(outcome.secrets)}"
        with self._client.memory(self._hooks, self._calls[0]) as memory:
            waiting = memory.setdefault(_KEY, {})
            final = [self._fingerprint(call, tool_input) for call, tool_input in pairs]
            code = self._find_code(waiting, final) or new_code()
            waiting[code] = {
                "call": self._request_fingerprint(),
                "final": final,
                "shown": shown,
                "approved": waiting.get(code, {}).get("approved", False),
            }
            for lapsed in list(waiting)[:-MAX_WAITING]:
                del waiting[lapsed]
        with self._client.memory(self._hooks, self._calls[0]) as memory:
            is_kept = code in memory.get(_KEY, ())
        needs = f"This call needs the person's approval, which {self._client.title} lets no hook ask for."
        if not is_kept:
            advice = "Don't work around it: ask them to do it themselves."
            return outcome.replace(reason=f"{outcome.reason}\n\n{needs} {advice}")
        advice = (
            f"Don't work around it. Tell them to type `approve {code}` as their whole prompt, "
            "which lets exactly this call run once."
        )
        notice = Note(f"To let this call run once, type: approve {code}", "notice", KERNEL)
        return with_notes(outcome.replace(reason=f"{outcome.reason}\n\n{needs} {advice}"), notice)

    def _find_code(self, waiting: dict[str, Any], final: list[str] | None = None) -> str | None:
        """Return this call's code for exactly these final inputs or, without them, one that is approved."""
        fingerprint = self._request_fingerprint()
        for code, entry in waiting.items():
            if entry["call"] == fingerprint and (
                entry["approved"] if final is None else entry["final"] == final
            ):
                return code
        return None

    def _request_fingerprint(self) -> str:
        return self._client.fingerprint([self._fingerprint(call, call.tool_input) for call in self._calls])

    def _fingerprint(self, call: ToolEvent, tool_input: dict[str, Any]) -> str:
        return self._client.fingerprint(call.cwd, call.tool_name, _without_description(call, tool_input))


def new_code() -> str:
    return os.urandom(3).hex()


def typed_code(client: Client, event: UserPromptSubmit) -> str | None:
    """Return the code, if this prompt is `approve CODE` and comes as the person's."""
    said = re.fullmatch(_PHRASE, client.typed(event.prompt).strip().strip("`"))
    return said[1].lower() if said and event.source == "user" else None


def handle_approve_prompt(
    request: Request, hooks: Hooks, event: UserPromptSubmit, outcome: Outcome
) -> Outcome:
    """Take a prompt for an approval, if it is one and the person typed it."""
    client = request.client
    if (code := typed_code(client, event)) is None or outcome.blocked:
        return outcome
    if variable := next(filter(os.environ.get, client.command_variables), None):
        text = (
            f"Nothing is approved: an agent's command started this {client.title}, since {variable} is set."
        )
        return with_notes(outcome, Note(text, "notice", KERNEL))
    with client.memory(hooks, event) as memory:
        if entry := memory.get(_KEY, {}).get(code):
            entry["approved"] = True
    if entry:
        notice = Note(f"Approved, to run once in this session:\n{entry['shown']}", "notice", KERNEL)
        context = f"The person approved the call with the code {code}. Make it again, exactly as before."
        return with_notes(outcome, notice, Note(context, "context", KERNEL))
    if client.traits.can_ask:  # so it is hardly meant for us
        return outcome
    text = f"Nothing is approved: no call in this session is waiting for the code {code}."
    return with_notes(outcome, Note(text, "notice", KERNEL), Note(text, "context", KERNEL))


def _without_description(call: ToolEvent, tool_input: dict[str, Any]) -> dict[str, Any]:
    """Leave out a command's description, which changes nothing and is seldom repeated word for word."""
    return {
        key: value for key, value in tool_input.items() if (call.tool_name, key) != ("Bash", "description")
    }


def _describe_call(call: ToolEvent, tool_input: dict[str, Any]) -> str:
    text = call_as_text(call.tool_name, _without_description(call, tool_input))
    return f"{call.tool_name} in {call.cwd}: {text}"


def call_as_text(tool_name: str, tool_input: dict[str, Any]) -> str:
    if tool_name == "Bash" and tool_input.keys() == {"command"}:
        return str(tool_input["command"])
    return json.dumps(tool_input, ensure_ascii=False, default=str)

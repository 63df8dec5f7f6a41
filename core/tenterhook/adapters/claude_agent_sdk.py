"""Hooks for the Claude Agent SDK, whose callbacks speak Claude Code's hook protocol."""

import asyncio
import logging
from collections.abc import AsyncIterable, AsyncIterator, Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Unpack, cast

from tenterhook import (
    Event,
    Hooks,
    Note,
    Outcome,
    PermissionRequest,
    PreToolUse,
    SessionStart,
    UserPromptSubmit,
    printable,
)
from tenterhook.adapters._shared import KEPT_CHANGING, MAX_QUESTIONS, Json, needs_extra
from tenterhook.hosts import Answer, client_named
from tenterhook.hosts.frameworks import Call, Guard, Options, Session, StoppedError, claim

with needs_extra("claude-agent-sdk"):
    from claude_agent_sdk import (
        CanUseTool,
        HookMatcher,
        Message,
        PermissionResult,
        PermissionResultAllow,
        PermissionResultDeny,
        StreamEvent,
        ToolPermissionContext,
    )
    from claude_agent_sdk.types import HookEvent

__all__ = ["sdk_hooks"]

CLIENT: Any = client_named("claude-code")  # a built-in, whose class the core may not import
# The CLI calls back for more events than the SDK's type lists, but not for a session's start or end.
EVENTS = [name for name in CLIENT.events if name not in ("SessionStart", "SessionEnd")]
MODEL_EVENTS = ("PostToolBatch", "MessageDisplay")
TIMEOUT_SECONDS = 86_400  # a person may be thinking, and async hooks have timeouts of their own
REMEMBERED = 10_000  # sessions, and calls: the SDK doesn't say when one has ended
_Veto = Callable[[Outcome], str | None]


def sdk_hooks(hooks: Hooks, **options: Unpack[Options]) -> "SdkHooks":
    """The value for `ClaudeAgentOptions(hooks=...)`."""
    return SdkHooks(Guard(hooks, "claude-agent-sdk", options))


class _Conversation:
    def __init__(self) -> None:
        self.project_dir: str | None = None
        """Where it began, since `cwd` follows the agent's `cd`."""
        self.context: tuple[Note, ...] = ()
        """From SessionStart, until a prompt takes it to the model."""
        self.model_calls = _ModelCalls()


@dataclass
class _SeenCall:
    session: Session | None = None
    asked: bool = False
    """The CLI follows our question with a PermissionRequest, which plugins have already seen."""


class SdkHooks(dict[HookEvent, list[HookMatcher]]):
    def __init__(self, guard: Guard) -> None:
        for name in (*EVENTS, *MODEL_EVENTS):
            matcher = HookMatcher(hooks=[self._answer], timeout=TIMEOUT_SECONDS, on_failure="block")
            self[cast(HookEvent, name)] = [matcher]
        self._guard = guard
        self._conversation = lru_cache(REMEMBERED)(lambda session_id: _Conversation())
        self._call = lru_cache(REMEMBERED)(lambda tool_use_id: _SeenCall())

    def judge_edits(self, can_use_tool: CanUseTool) -> CanUseTool:
        """The same callback, with its `updated_input` judged. The CLI would run that past every hook."""

        async def judged(name: str, shown: Json, context: ToolPermissionContext) -> PermissionResult:
            session = self._call(context.tool_use_id).session or Session(self._guard, "", metadata={})
            call = Call(session, name, shown, context.tool_use_id or "")
            outcome = Outcome()
            for _ in range(MAX_QUESTIONS):
                answer = await can_use_tool(name, shown, context)
                if not isinstance(answer, PermissionResultAllow):
                    break
                approved = shown if answer.updated_input is None else answer.updated_input
                if approved != shown:
                    outcome = await call.judge(approved)
                    shown = call.arguments(outcome)
                if outcome.decision == "block":
                    return PermissionResultDeny(message=outcome.reason or "", interrupt=outcome.halt)
                if approved == shown:
                    answer = replace(answer, updated_input=shown)
                    break
                context = replace(context, decision_reason=outcome.reason)
            else:
                answer = PermissionResultDeny(message=KEPT_CHANGING)
            if outcome.decision == "ask":
                await call.settle(outcome, isinstance(answer, PermissionResultAllow))
            return answer

        return judged

    async def hold_back(self, messages: AsyncIterable[Message]) -> AsyncIterator[Message]:
        """The same messages, less the partial ones if a plugin rewrites answers. Those pass every hook by."""
        async for message in messages:
            if not (isinstance(message, StreamEvent) and self._guard.hooks.implements("rewrite_answer")):
                yield message

    async def _answer(self, payload: Any, tool_use_id: str | None, context: object) -> Any:
        conversation = self._conversation(payload.get("session_id"))
        if payload["hook_event_name"] in MODEL_EVENTS:
            return await conversation.model_calls.answer(self._guard, payload)
        claimed = payload  # as the installed copy gets it, before any name is translated
        unstarted = await asyncio.to_thread(claim, self._guard.hooks, claimed)
        is_new, names = conversation.project_dir is None, self._guard.names(payload.get("tool_name", ""))
        if "tool_input" in payload:
            tool_input = names.for_hooks(payload["tool_input"])
            payload = {**payload, "tool_name": names.tool, "tool_input": tool_input}
        event, session = self._read(payload, conversation)

        def veto(judged: Outcome) -> str | None:
            reason: str | None = CLIENT.veto(payload, Answer(event, judged))
            if not reason and judged.decision == "ask":  # an installed copy cannot wait for the person
                claim(self._guard.hooks, claimed, judged)
            return reason

        try:
            if is_new:
                started = await unstarted.adispatch(SessionStart(**session.fields), notify=self._guard.notify)
                conversation.context = started.context
            outcome = await self._dispatch(event, session, tool_use_id, veto)
            for shortfall in CLIENT.shortfalls(Answer(event, outcome)):
                self._guard.warn(shortfall)
        except Exception as error:  # from the app's own `ask` or `notify`; the model may read the cause
            logging.getLogger("tenterhook").exception("The %s hooks failed", event.hook_event_name)
            outcome = Answer.failed(event, f"tenterhook failed: {type(error).__name__}").outcome
        await asyncio.to_thread(claim, self._guard.hooks, claimed, outcome)
        if isinstance(event, UserPromptSubmit) and not outcome.blocked:
            outcome = outcome.replace(notes=(*conversation.context, *outcome.notes))
            conversation.context = ()
        reply = CLIENT.reply(payload, Answer(event, outcome)) or {}
        if "updatedInput" in (specific := reply.get("hookSpecificOutput", {})):
            specific["updatedInput"] = names.for_app(specific["updatedInput"])
        return await conversation.model_calls.follow(session, payload, outcome) or reply

    def _read(self, payload: Json, conversation: _Conversation) -> tuple[Event, Session]:
        """The payload's event, and a session for other events with the same fields."""
        known = self._guard.fields(payload)
        workspace = known.pop("cwd", payload.get("cwd", ""))
        if conversation.project_dir is None:
            conversation.project_dir = workspace
        [event] = CLIENT.read(payload, project_dir=conversation.project_dir, **known)
        fields = {name: getattr(event, name) for name in Event.__annotations__}
        return event, Session(self._guard, fields.pop("session_id"), **fields)

    async def _dispatch(self, event: Event, session: Session, call_id: str | None, veto: _Veto) -> Outcome:
        if isinstance(event, PermissionRequest) and self._call(call_id).asked:
            return Outcome()
        if (result := CLIENT.result_in(event)) and self._guard.hooks.implements("rewrite_output"):
            rejection: Outcome | None = CLIENT.rejection(Answer(result, await session.dispatch(result)))
            if rejection is not None:
                return rejection
        outcome = await session.dispatch(
            event, ask=self._guard.ask if isinstance(event, PreToolUse) else None, veto=veto
        )
        if isinstance(event, PreToolUse):
            call = self._call(call_id)
            call.session, call.asked = session, outcome.decision == "ask"
        return outcome


class _ModelCalls:
    """Fires one session's model events. The CLI has none of its own, only some just before or after."""

    def __init__(self) -> None:
        self._model = ""  # not every payload names it
        self._fields: Json = {}
        self._held: dict[str, str] = {}

    async def follow(self, session: Session, payload: Json, outcome: Outcome) -> Json:
        """After another event: a reply to send in its place, if the model must not be called next."""
        self._model = payload.get("model") or self._model
        self._fields = {"project_dir": session.fields["project_dir"]}
        name = payload["hook_event_name"]
        is_sent_back = name in ("Stop", "SubagentStop") and outcome.blocked
        if is_sent_back or (name == "UserPromptSubmit" and not outcome.blocked):
            return await self._before(session)
        return {}

    async def answer(self, guard: Guard, payload: Json) -> Json:
        """The reply to a PostToolBatch or a MessageDisplay."""
        is_display = payload["hook_event_name"] == "MessageDisplay"
        hooks = ("rewrite_answer", "post_model_call") if is_display else ("pre_model_call",)
        if not guard.hooks.implements(*hooks):
            return {}
        self._model = payload.get("model") or self._model
        try:
            session = self._session(guard, payload)
            return await (self._display(session, payload) if is_display else self._before(session))
        except Exception as error:  # from the app's own `metadata` or `notify`, and the CLI would carry on
            logging.getLogger("tenterhook").exception("The %s hooks failed", " and ".join(hooks))
            cause = f"tenterhook failed: {type(error).__name__}"
            return _shown(f"[Output withheld. {cause}]") if is_display else _ended(cause)

    def _session(self, guard: Guard, payload: Json) -> Session:
        names = ("cwd", "transcript_path", "agent_id", "agent_type")
        fields: dict[str, Any] = {name: payload.get(name) for name in names} | self._fields
        return Session(guard, payload["session_id"], context=payload, **fields)

    async def _before(self, session: Session) -> Json:
        try:
            await session.before_model(self._model)
        except StoppedError as error:
            session.guard.warn(str(error))
            return _ended(str(error))
        return {}

    async def _display(self, session: Session, payload: Json) -> Json:
        """A message may come some lines at a time. The CLI tells no hook how many tokens it took."""
        whole = self._held.pop(payload["message_id"], "") + payload["delta"]
        if payload["final"]:
            text, _ = await session.after_model(self._model, whole, 0, 0)
        else:
            self._held[payload["message_id"]], text = whole, ""
        return _shown(text) if session.guard.hooks.implements("rewrite_answer") else {}


def _shown(text: str) -> Json:
    return {"hookSpecificOutput": {"hookEventName": "MessageDisplay", "displayContent": text}}


def _ended(reason: str) -> Json:
    return {"continue": False, "stopReason": printable(reason)}

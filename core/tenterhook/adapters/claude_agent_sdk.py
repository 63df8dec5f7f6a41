"""Hooks for the Claude Agent SDK, whose callbacks speak Claude Code's hook protocol."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Unpack

from tenterhook import Event, Hooks, Note, Outcome, PermissionRequest, PreToolUse, SessionStart
from tenterhook.adapters._call import KEPT_CHANGING, MAX_QUESTIONS, Call, Json
from tenterhook.adapters._guard import Guard, Options, Session, needs_extra
from tenterhook.hosts import Answer
from tenterhook.hosts.claude_code import ClaudeCode

with needs_extra("claude-agent-sdk"):
    from claude_agent_sdk import (
        CanUseTool,
        HookMatcher,
        PermissionResult,
        PermissionResultAllow,
        PermissionResultDeny,
        ToolPermissionContext,
    )
    from claude_agent_sdk.types import HookEvent

__all__ = ["sdk_hooks"]

EVENTS: tuple[HookEvent, ...] = (
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
)
TIMEOUT_SECONDS = 86_400  # a person may be thinking, and async hooks have timeouts of their own
REMEMBERED = 10_000  # sessions, and calls: the SDK doesn't say when one has ended


def sdk_hooks(hooks: Hooks, **options: Unpack[Options]) -> "SdkHooks":
    """The value for `ClaudeAgentOptions(hooks=...)`."""
    return SdkHooks(Guard(hooks, "claude-agent-sdk", options))


@dataclass
class _Conversation:
    project_dir: str | None = None
    """Where it began, since `cwd` follows the agent's `cd`."""
    context: tuple[Note, ...] = ()
    """From SessionStart, until a prompt takes it to the model."""


@dataclass
class _SeenCall:
    session: Session
    asked: bool = False
    """The CLI follows our question with a PermissionRequest, which plugins have already seen."""


class SdkHooks(dict[HookEvent, list[HookMatcher]]):
    def __init__(self, guard: Guard) -> None:
        for name in EVENTS:
            self[name] = [HookMatcher(hooks=[self._answer], timeout=TIMEOUT_SECONDS, on_failure="block")]
        self._guard = guard
        self._conversation = lru_cache(REMEMBERED)(lambda session_id: _Conversation())
        self._call = lru_cache(REMEMBERED)(lambda tool_use_id: _SeenCall(Session(guard)))

    def judge_edits(self, can_use_tool: CanUseTool) -> CanUseTool:
        """The same callback, with its `updated_input` judged. The CLI would run that past every hook."""

        async def judged(name: str, shown: Json, context: ToolPermissionContext) -> PermissionResult:
            call = Call(self._call(context.tool_use_id).session, name, shown, context.tool_use_id or "")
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

    async def _answer(self, payload: Any, tool_use_id: str | None, context: object) -> Any:
        known, conversation = dict(self._guard.fields), self._conversation(payload.get("session_id"))
        is_new, workspace = conversation.project_dir is None, known.pop("cwd", payload.get("cwd", ""))
        known["project_dir"] = conversation.project_dir = workspace if is_new else conversation.project_dir
        names = self._guard.names(payload.get("tool_name", ""))
        if "tool_input" in payload:
            payload = {
                **payload,
                "tool_name": names.tool,
                "tool_input": names.for_hooks(payload["tool_input"]),
            }
        [event] = ClaudeCode().read(payload, **known)
        session = Session(self._guard)
        session.fields = {name: getattr(event, name) for name in Event.__annotations__}
        try:
            if is_new:
                conversation.context = (await session.fire(SessionStart)).context
            outcome = await self._dispatch(event, session, tool_use_id)
            for shortfall in ClaudeCode().shortfalls(Answer(event, outcome)):
                self._guard.notify(Note(shortfall, "error", "tenterhook"))
        except Exception as error:  # from the app's own `ask` or `notify`
            outcome = Answer.failed(event, f"tenterhook failed: {type(error).__name__}: {error}").outcome
        if event.hook_event_name == "UserPromptSubmit" and not outcome.blocked:
            outcome = outcome.replace(notes=(*conversation.context, *outcome.notes))
            conversation.context = ()
        reply = ClaudeCode().reply(payload, Answer(event, outcome)) or {}
        if "updatedInput" in (specific := reply.get("hookSpecificOutput", {})):
            specific["updatedInput"] = names.for_app(specific["updatedInput"])
        return reply

    async def _dispatch(self, event: Event, session: Session, tool_use_id: str | None) -> Outcome:
        if isinstance(event, PermissionRequest) and self._call(tool_use_id).asked:
            return Outcome()
        outcome = await session.dispatch(
            event, ask=self._guard.ask if isinstance(event, PreToolUse) else None
        )
        if isinstance(event, PreToolUse):
            call = self._call(tool_use_id)
            call.session, call.asked = session, outcome.decision == "ask"
        return outcome

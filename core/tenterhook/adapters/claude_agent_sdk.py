"""Hooks for the Claude Agent SDK, whose callbacks speak Claude Code's hook protocol."""

import asyncio
import logging
from collections.abc import AsyncIterable, AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Unpack, cast

from tenterhook import (
    Event,
    Hooks,
    Note,
    Outcome,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    SessionStart,
    TenterhookError,
    UserPromptSubmit,
    printable,
)
from tenterhook.adapters._shared import KEPT_CHANGING, MAX_QUESTIONS, Json, needs_extra
from tenterhook.hosts import Answer, client_named
from tenterhook.hosts.frameworks import Call, Guard, Options, Question, Session, StoppedError, claim

with needs_extra("claude-agent-sdk"):
    from claude_agent_sdk import (
        CanUseTool,
        ClaudeAgentOptions,
        HookCallback,
        HookMatcher,
        Message,
        PermissionResult,
        PermissionResultAllow,
        PermissionResultDeny,
        StreamEvent,
        ToolPermissionContext,
    )
    from claude_agent_sdk.types import HookEvent

__all__ = ["guard", "sdk_hooks"]

HOST = "claude-agent-sdk"
CLIENT: Any = client_named("claude-code")  # a built-in, whose class the core may not import
# The CLI calls back for more events than the SDK's type lists, but not for a session's start or end.
EVENTS = [name for name in CLIENT.events if name not in ("SessionStart", "SessionEnd")]
MODEL_EVENTS = ("PostToolBatch", "MessageDisplay")
STOP_EVENTS = ("Stop", "SubagentStop")  # a block there sends the model back to work
SENDING_EVENTS = ("PostToolBatch", "UserPromptSubmit", "PreCompact")  # the model reads the conversation next
TIMEOUT_SECONDS = 86_400  # a person may be thinking, and async hooks have timeouts of their own
REMEMBERED = 10_000  # sessions, and calls: the SDK doesn't say when one has ended
_STATE_OWNER = "tenterhook.sdk_secrets"
_Veto = Callable[[Outcome], str | None]


def guard(options: ClaudeAgentOptions, hooks: Hooks, /, **settings: Unpack[Options]) -> ClaudeAgentOptions:
    """Return a copy of `options` with which all that the agent does goes through `hooks`.

    What `can_use_tool` or the app's own hooks change goes through them too. A set-up that would get past
    them raises `TenterhookError`.
    """
    ours = SdkHooks(Guard(hooks, HOST, settings), options.resume if options.fork_session else None)
    if cause := _gap_in(options, hooks):
        raise TenterhookError(f"These options cannot be guarded. {cause}")
    matchers = dict(ours)
    for name, own in (options.hooks or {}).items():
        watched = [replace(each, hooks=list(map(ours.judge_changes, each.hooks))) for each in own]
        matchers[name] = [*watched, *ours.get(name, ())]
    can_use_tool = options.can_use_tool and ours.judge_edits(options.can_use_tool)
    return replace(options, hooks=matchers, can_use_tool=can_use_tool)


def sdk_hooks(hooks: Hooks, **options: Unpack[Options]) -> "SdkHooks":
    """Return only the value for `ClaudeAgentOptions(hooks=...)`. `guard` sees to the other options too."""
    return SdkHooks(Guard(hooks, HOST, options))


def _gap_in(options: ClaudeAgentOptions, hooks: Hooks) -> str | None:
    """Name what would take a call or a text past the plugins."""
    if options.permission_prompt_tool_name:
        return "A permission_prompt_tool_name can edit a call after the gates. Use can_use_tool."
    if options.fork_session and options.continue_conversation and hooks.implements("rewrite_output"):
        return "fork_session could copy a conversation that holds a secret. Name the session in resume."
    unmasked = {
        "include_partial_messages": options.include_partial_messages,
        "--include-partial-messages": "include-partial-messages" in options.extra_args,
        "forward_subagent_text": options.forward_subagent_text,
        "a MessageDisplay hook": "MessageDisplay" in (options.hooks or ()),
    }
    for name, is_set in unmasked.items():
        if is_set and hooks.implements("rewrite_answer"):
            return f"A plugin rewrites answers, and {name} would show the originals. Leave it out."
    return None


@dataclass
class _Conversation:
    project_dir: str | None = None
    """Where it began, since `cwd` follows the agent's `cd`."""
    context: tuple[Note, ...] = ()
    """From SessionStart, until a prompt takes it to the model."""
    secrets: list[str] = field(default_factory=list)
    """The names of those that a failed call has left in it, since the CLI lets no hook mask a failure."""
    model: str = ""
    """The last one that a payload named."""
    held: dict[str, str] = field(default_factory=dict)
    """The text so far of each unfinished message."""

    async def model_event(self, guard: Guard, payload: Json) -> Json:
        """Reply to a PostToolBatch or a MessageDisplay. The CLI has no events for model calls themselves."""
        is_display = payload["hook_event_name"] == "MessageDisplay"
        hooks = ("rewrite_answer", "post_model_call") if is_display else ("pre_model_call",)
        if not guard.hooks.implements(*hooks):
            return {}
        fields: Json = {key: payload.get(key) for key in ("cwd", "transcript_path", "agent_id", "agent_type")}
        try:
            session = Session(
                guard, payload["session_id"], context=payload, project_dir=self.project_dir, **fields
            )
            return await (self._display(session, payload) if is_display else self.before_model(session))
        except Exception as error:  # from the app's own `metadata` or `notify`, and the CLI would carry on
            logging.getLogger("tenterhook").exception("The %s hooks failed", " and ".join(hooks))
            cause = f"tenterhook failed: {type(error).__name__}"
            return _shown(f"[Output withheld. {cause}]") if is_display else _ended(cause)

    async def before_model(self, session: Session) -> Json:
        """Return the reply that ends the turn, if the model must not be called next."""
        try:
            await session.before_model(self.model)
        except StoppedError as error:
            session.guard.warn(str(error))
            return _ended(str(error))
        return {}

    async def _display(self, session: Session, payload: Json) -> Json:
        """Screen a message, which may come in pieces. The CLI tells no hook how many tokens it took."""
        whole = self.held.pop(payload["message_id"], "") + payload["delta"]
        if payload["final"]:
            text, _ = await session.after_model(self.model, whole, 0, 0)
        else:
            self.held[payload["message_id"]], text = whole, ""
        return _shown(text) if session.guard.hooks.implements("rewrite_answer") else {}


@dataclass
class _SeenCall:
    session: Session | None = None
    verdicts: list[Outcome] = field(default_factory=list)
    """On the model's input, and on each that the app's own hooks put in its place."""
    context: list[Note] = field(default_factory=list)
    """From the person's answer, until the result takes it to the model."""


class SdkHooks(dict[HookEvent, list[HookMatcher]]):
    """Our callback for each of the CLI's events. `forked_from` is a session that each new one copies."""

    def __init__(self, guard: Guard, forked_from: str | None = None) -> None:
        for name in (*EVENTS, *MODEL_EVENTS):
            matcher = HookMatcher(hooks=[self._answer], timeout=TIMEOUT_SECONDS, on_failure="block")
            self[cast(HookEvent, name)] = [matcher]
        self._guard, self._forked_from = guard, forked_from
        self._conversation = lru_cache(REMEMBERED)(lambda session_id: _Conversation())
        self._call = lru_cache(REMEMBERED)(lambda tool_use_id: _SeenCall())

    def judge_edits(self, can_use_tool: CanUseTool) -> CanUseTool:
        """Wrap the callback, so that the gates judge what it approves or edits."""
        return partial(self._ask, can_use_tool)

    def judge_changes(self, callback: HookCallback) -> HookCallback:
        """Wrap one of the app's hooks, so that an input or a result that it replaces meets the plugins."""
        return partial(self._watch, callback)

    async def hold_back(self, messages: AsyncIterable[Message]) -> AsyncIterator[Message]:
        """Yield the messages, less the partial ones if a plugin rewrites answers. Those pass no hook."""
        async for message in messages:
            if not (isinstance(message, StreamEvent) and self._guard.hooks.implements("rewrite_answer")):
                yield message

    # The app's callbacks

    async def _ask(
        self, can_use_tool: CanUseTool, name: str, shown: Json, context: ToolPermissionContext
    ) -> PermissionResult:
        answer = await can_use_tool(name, shown, context)
        if not isinstance(answer, PermissionResultAllow):
            return answer
        seen = self._call(context.tool_use_id)
        if seen.verdicts and self._guard.names(name).tool == name:
            name = seen.verdicts[0].tool_name or name  # a Monitor's command is judged as Bash
        session = seen.session or Session(self._guard, "", metadata={})
        call = Call(session, name, shown, context.tool_use_id or "")
        earlier = next((each for each in seen.verdicts if call.arguments(each) == shown), None)
        if earlier is not None and earlier.decision == "ask":  # observers have had that question already
            earlier = earlier.replace(decision="allow")
        question: Question | None = Question(shown)
        for _ in range(MAX_QUESTIONS):
            said = True if answer.updated_input is None else answer.updated_input
            if (question := await call.resume(said, question, store=False, earlier=earlier)) is None:
                break
            earlier, context = call.verdict, replace(context, decision_reason=question.reason)
            answer = await can_use_tool(name, question.arguments, context)
            if not isinstance(answer, PermissionResultAllow):
                await call.resume(False, question, store=False, earlier=earlier)
                return answer
        else:
            await call.resume(False, question, store=False, earlier=earlier)
            return PermissionResultDeny(message=KEPT_CHANGING)
        verdict = cast(Outcome, call.verdict)
        if verdict.blocked:
            return PermissionResultDeny(message=verdict.reason or "", interrupt=verdict.halt)
        told = [note for each in seen.verdicts for note in each.context]
        seen.context = [note for note in verdict.context if note not in told]
        return replace(answer, updated_input=call.final)

    async def _watch(self, callback: HookCallback, payload: Any, call_id: str | None, context: Any) -> Any:
        """Judge what an app's hook replaces. The CLI runs hooks side by side, so ours never sees that."""
        reply: Any = await callback(payload, call_id, context)
        if not (reply and reply.get("hookSpecificOutput")):
            return reply
        specific = dict(reply["hookSpecificOutput"])
        for key in specific.keys() & {"updatedToolOutput", "updatedMCPToolOutput"}:
            specific[key] = await self._screen_output(payload, specific[key])
        is_request = payload["hook_event_name"] == "PermissionRequest"
        theirs = dict(specific.get("decision", {})) if is_request else specific
        if theirs.get("updatedInput") is None or theirs.get("permissionDecision") == "deny":
            return {**reply, "hookSpecificOutput": specific}
        changed = {**payload, "hook_event_name": "PreToolUse", "tool_input": theirs["updatedInput"]}
        judged = await self._answer(changed, call_id, None)
        ours = judged.pop("hookSpecificOutput", {})
        theirs["updatedInput"] = ours.get("updatedInput", theirs["updatedInput"])
        decision, reason = ours.get("permissionDecision"), ours.get("permissionDecisionReason", "")
        is_stopped = decision in ("deny", "ask")
        if is_request:  # from here, a question can reach nobody
            refusal = {"behavior": "deny", "message": reason, "interrupt": judged.get("continue") is False}
            specific["decision"] = refusal if is_stopped else theirs
        elif is_stopped:
            specific |= {"permissionDecision": decision, "permissionDecisionReason": reason}
        return {**reply, **judged, "hookSpecificOutput": specific}

    async def _screen_output(self, payload: Json, response: Any) -> Any:
        event, _ = self._read({**payload, "tool_response": response})
        outcome = await self._guard.hooks.only("rewrite_output").adispatch(event, notify=self._guard.notify)
        reply = CLIENT.reply(payload, Answer(event, outcome)) or {}
        return reply.get("hookSpecificOutput", {}).get("updatedToolOutput", response)

    # Our own callback

    async def _answer(self, payload: Any, call_id: str | None, context: object) -> Any:
        conversation, name = self._conversation(payload.get("session_id")), payload["hook_event_name"]
        conversation.model = payload.get("model") or conversation.model
        may_be_resumed = conversation.project_dir is None or name in ("UserPromptSubmit", "PreCompact")
        if may_be_resumed and not conversation.secrets and self._guard.hooks.implements("rewrite_output"):
            copied = await self._secrets_in(self._forked_from) if self._forked_from else []
            conversation.secrets = await self._secrets_in(payload["session_id"], *copied)
        if conversation.secrets and name in SENDING_EVENTS:
            return self._withhold(conversation.secrets)
        if conversation.secrets and name in STOP_EVENTS:
            return {}  # no plugin may send the agent back to work
        if name in MODEL_EVENTS:
            return await conversation.model_event(self._guard, payload)
        return await self._judge(payload, call_id, conversation)

    async def _judge(self, payload: Json, call_id: str | None, conversation: _Conversation) -> Json:
        is_new = conversation.project_dir is None
        unstarted = await asyncio.to_thread(claim, self._guard.hooks, payload)
        event, session = self._read(payload)

        def veto(judged: Outcome) -> str | None:
            reason: str | None = CLIENT.veto(payload, Answer(event, judged))
            if not reason and judged.decision == "ask":  # an installed copy cannot wait for the person
                claim(self._guard.hooks, payload, judged)
            return reason

        try:
            if is_new:
                started = await unstarted.adispatch(SessionStart(**session.fields), notify=self._guard.notify)
                conversation.context = started.context
            outcome = await self._dispatch(event, session, call_id, veto)
            if outcome.secrets and Answer(event, outcome).is_unreplaced:
                outcome = outcome.replace(halt=True)
                conversation.secrets += [name for name in outcome.secrets if name not in conversation.secrets]
                await self._secrets_in(event.session_id, *outcome.secrets)
            for shortfall in CLIENT.shortfalls(Answer(event, outcome)):
                self._guard.warn(shortfall)
        except Exception as error:  # from the app's own `ask` or `notify`; the model may read the cause
            logging.getLogger("tenterhook").exception("The %s hooks failed", event.hook_event_name)
            outcome = Answer.failed(event, f"tenterhook failed: {type(error).__name__}").outcome
        await asyncio.to_thread(claim, self._guard.hooks, payload, outcome)
        if isinstance(event, UserPromptSubmit) and not outcome.blocked:
            outcome = outcome.replace(notes=(*conversation.context, *outcome.notes))
            conversation.context = ()
        elif isinstance(event, PostToolUse | PostToolUseFailure):
            outcome = outcome.replace(notes=(*self._call(call_id).context, *outcome.notes))
        reply = CLIENT.reply(payload, Answer(event, outcome)) or {}
        if "updatedInput" in (specific := reply.get("hookSpecificOutput", {})):
            specific["updatedInput"] = self._guard.names(payload["tool_name"]).for_app(outcome.tool_input)
        if event.hook_event_name in (STOP_EVENTS if outcome.blocked else ("UserPromptSubmit",)):
            return await conversation.before_model(session) or reply
        return reply

    def _read(self, payload: Json) -> tuple[Event, Session]:
        """Return the payload's event, and a session for other events with the same fields."""
        if "tool_input" in payload:
            names = self._guard.names(payload.get("tool_name", ""))
            payload = {
                **payload,
                "tool_name": names.tool,
                "tool_input": names.for_hooks(payload["tool_input"]),
            }
        conversation, known = self._conversation(payload.get("session_id")), self._guard.fields(payload)
        workspace = known.pop("cwd", payload.get("cwd", ""))
        if conversation.project_dir is None:
            conversation.project_dir = workspace
        [event] = CLIENT.read(payload, project_dir=conversation.project_dir, **known)
        fields = {name: getattr(event, name) for name in Event.__annotations__}
        return event, Session(self._guard, fields.pop("session_id"), **fields)

    async def _dispatch(self, event: Event, session: Session, call_id: str | None, veto: _Veto) -> Outcome:
        seen = self._call(call_id)
        if isinstance(event, PermissionRequest) and any(each.decision == "ask" for each in seen.verdicts):
            return Outcome()  # the CLI follows our question with this event, which plugins have already seen
        if (result := CLIENT.result_in(event)) and self._guard.hooks.implements("rewrite_output"):
            rejection: Outcome | None = CLIENT.rejection(Answer(result, await session.dispatch(result)))
            if rejection is not None:
                return rejection
        if not isinstance(event, PreToolUse):
            return await session.dispatch(event, veto=veto)
        outcome = await session.dispatch(event, ask=self._guard.ask, veto=veto)
        if call_id is not None:
            seen.session = session
            seen.verdicts.append(outcome)
        return outcome

    # A conversation that holds a secret

    async def _secrets_in(self, session_id: str, *more: str) -> list[str]:
        """Return the names of the secrets that a session holds, after storing `more` of them."""
        async with self._guard.hooks.state(session_id, _STATE_OWNER) as state:
            if more:
                state["names"] = list(dict.fromkeys([*state.get("names", ()), *more]))
            return list(state.get("names", ()))

    def _withhold(self, secrets: list[str]) -> Json:
        """Refuse to send it. Unlike at a terminal, no prompt lifts this: whoever types may be a stranger."""
        reason = (
            f"A failed call printed secrets that cannot be masked: {', '.join(secrets)}. "
            "tenterhook is keeping this conversation from the model. Start a new one."
        )
        self._guard.warn(reason)
        return {"decision": "block", "reason": printable(reason), **_ended(reason)}


def _shown(text: str) -> Json:
    return {"hookSpecificOutput": {"hookEventName": "MessageDisplay", "displayContent": text}}


def _ended(reason: str) -> Json:
    return {"continue": False, "stopReason": printable(reason)}

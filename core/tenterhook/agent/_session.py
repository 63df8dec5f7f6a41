"""One session of the agent: its model, tools and transcript, from SessionStart to SessionEnd."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from tenterhook import (
    Event,
    Hooks,
    Note,
    Notification,
    Outcome,
    PostModelCall,
    PreModelCall,
    PreToolUse,
    SessionEnd,
    SessionStart,
    TenterhookError,
    UserPromptSubmit,
)
from tenterhook._engine.registry import CORE_SPECS
from tenterhook._hooks import engine_of
from tenterhook.agent._model import ModelClient, ModelError, ModelReply, connect
from tenterhook.agent._tools import AgentLimits, Toolbox
from tenterhook.agent._transcript import Json, Transcript

if TYPE_CHECKING:
    import anthropic

DEFAULT_MODEL = "claude-sonnet-5-6"
SYSTEM_PROMPT = """\
You are a coding agent in a person's terminal. Use the tools to do what they ask, check your work, \
then answer briefly in plain text.
The person's hooks see every tool call, and may rewrite or block it. When one is blocked or refused, \
do not seek another way to the same effect: follow the reason given, or tell the person."""


class AgentSession:
    """Fires the session's events, and asks the model for replies."""

    def __init__(
        self,
        hooks: Hooks,
        *,
        client: anthropic.Anthropic | None,
        model: str | None,
        cwd: str | os.PathLike[str],
        permission_mode: str,
        resume: str | None,
        metadata: Mapping[str, Any],
        notify: Callable[[Note], object],
        emit: Callable[[Json], object],
        limits: dict[str, float],
    ) -> None:
        self.cwd = os.path.abspath(cwd)
        if not os.path.isdir(self.cwd):
            raise TenterhookError(f"{self.cwd} is not a folder.")
        if permission_mode not in ("default", "strict"):
            raise TenterhookError(f"permission_mode is 'default' or 'strict', not {permission_mode!r}.")
        self.notify, self.emit = notify, emit
        self.limits = AgentLimits.of(engine_of(hooks).agent_settings, limits)
        self._hooks = hooks
        self._model_name = (
            model
            or os.environ.get("ANTHROPIC_MODEL")
            or engine_of(hooks).agent_settings.get("model")
            or DEFAULT_MODEL
        )
        self._source = "resume" if resume else "startup"
        self._context: list[str] = []  # from hooks, waiting for the next user message
        self._state = "new"
        with ExitStack() as cleanup:
            self._model = ModelClient(client or cleanup.enter_context(connect()), self._stream, self._warn)
            self.transcript = Transcript(resume, self.emit, self._warn)
            cleanup.callback(self.transcript.close)
            self.tools = Toolbox(self.cwd, self.limits, self._hidden_from_grep)
            cleanup.callback(self.tools.close)
            self._cleanup = cleanup.pop_all()
        self.fields: dict[str, Any] = {
            "host": "tenterhook",
            "session_id": self.transcript.session_id,
            "transcript_path": str(self.transcript.path),
            "cwd": self.cwd,
            "project_dir": self.cwd,
            "permission_mode": permission_mode,
            "metadata": dict(metadata),
        }

    def start(self) -> None:
        """Do what is left of starting: all of it, nothing, or the part that Ctrl-C cut short."""
        if self._state == "closed":
            raise TenterhookError("This agent is closed.")
        if self._state == "new":
            self._state = "started"
            self.transcript.start(self.cwd)
            self.fire(SessionStart, source=self._source)
        if self._state == "started":
            self.tools.extend(engine_of(self._hooks).collect("agent_tools", self.notify), self._warn)
            preamble = json.dumps([self._model_name, SYSTEM_PROMPT, self.tools.specs])
            self.transcript.set_up(self._model_name, hashlib.sha256(preamble.encode()).hexdigest()[:16])
            self._state = "ready"
        self.transcript.close_calls("The session ended during this call. It may or may not have run.")

    def fire(self, kind: type[Event], **fields: Any) -> Outcome:
        """Dispatch an event, and keep its context for the next user message."""
        outcome = self._hooks.dispatch(kind(**self.fields, **fields), notify=self.notify)
        if not (outcome.blocked and kind in (UserPromptSubmit, PreModelCall)):
            self._context += outcome.context
        return outcome

    def say(self, text: str, source: str) -> None:
        """Add a user message, with the context that hooks have offered since the last one."""
        context, self._context = self._context, []
        self.transcript.add_text(source, text, *context)

    def announce_question(self, message: str) -> None:
        """Fire a Notification that the agent is waiting for the person."""
        if self._hooks.implements("notification"):
            self.fire(Notification, message=message, notification_type="permission_prompt")

    def screen_refusal(self, words: str) -> str:
        """Judge the words with which the person refused as a prompt, and return what the model may read."""
        if not words.strip():
            return ""
        outcome = self._hooks.dispatch(UserPromptSubmit(**self.fields, prompt=words))
        for error in outcome.errors:
            self.notify(error)
        if outcome.blocked:
            self._warn(f"Your words were rejected by {outcome.plugin}: {outcome.reason}")
        return "" if outcome.blocked else outcome.prompt or ""

    def next_reply(self) -> ModelReply:
        """Get the model's next reply, with the hooks before and after it, and record it."""
        if self._hooks.implements("pre_model_call"):
            outcome = self.fire(PreModelCall, model=self._model_name)
            if outcome.blocked:
                raise ModelError(f"{outcome.plugin} ended the run: {outcome.reason}")
        if self._context:
            self.say("", source="context")
        reply = self._model.reply(
            model=self._model_name,
            max_tokens=self.limits.max_tokens,
            system=SYSTEM_PROMPT,
            tools=self.tools.specs,
            messages=self.transcript.to_send(),
            cache_control={"type": "ephemeral"},
        )
        if self._hooks.implements("rewrite_answer", "post_model_call"):
            reply = self._review(reply)
        if self._withholds_stream and reply.text:
            self.emit({"type": "text", "text": reply.text})
        self.emit({"type": "usage", **reply.usage})
        if reply.content:
            self.transcript.add_reply(
                reply.content, reply.stop_reason, reply.usage, hide_thinking=self._withholds_stream
            )
        elif reply.stop_reason == "end_turn":
            self._warn("The model's reply was empty.")
        return reply

    def close(self) -> None:
        state, self._state = self._state, "closed"
        with self._cleanup:
            if state in ("started", "ready"):
                self.fire(SessionEnd)

    @property
    def _withholds_stream(self) -> bool:
        """Whether a plugin may mask the model's words, so that nobody may have them before it."""
        return self._hooks.implements("rewrite_answer")

    def _hidden_from_grep(self, tool_input: Json, paths: list[str]) -> set[str]:
        event = PreToolUse(tool_name="Grep", tool_input=tool_input, **self.fields)
        hook = engine_of(self._hooks).registry.plain_caller(CORE_SPECS["hidden_paths"], "Grep")
        return {path for hidden in hook(event=event, paths=tuple(paths)) for path in hidden}

    def _stream(self, event: Json) -> None:
        if not (event["type"] == "text" and self._withholds_stream):
            self.emit(event)

    def _review(self, reply: ModelReply) -> ModelReply:
        outcome = self.fire(
            PostModelCall,
            model=self._model_name,
            text=reply.text,
            input_tokens=reply.input_tokens,
            output_tokens=reply.usage.get("output_tokens", 0),
        )
        return reply.with_text(outcome.text or "")

    def _warn(self, text: str) -> None:
        self.notify(Note(text, "error", "tenterhook"))

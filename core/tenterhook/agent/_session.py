"""What the loop works with, from SessionStart to SessionEnd."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from tenterhook import Event, Hooks, Note, Outcome, SessionEnd, SessionStart, TenterhookError
from tenterhook._hooks import engine_of
from tenterhook.agent._limits import Limits
from tenterhook.agent._model import Model, Reply, connect
from tenterhook.agent._toolbox import Toolbox
from tenterhook.agent._transcript import Json, Transcript

if TYPE_CHECKING:
    import anthropic

DEFAULT_MODEL = "claude-sonnet-5-6"
SYSTEM_PROMPT = """\
You are a coding agent in a person's terminal. Use the tools to do what they ask, check your work, \
then answer briefly in plain text.
The person's hooks see every tool call, and may rewrite or block it. When one is blocked or refused, \
do not seek another way to the same effect: follow the reason given, or tell the person."""


class Session:
    def __init__(
        self,
        hooks: Hooks,
        client: anthropic.Anthropic | None,
        model: str | None,
        cwd: str | os.PathLike[str],
        permission_mode: str,
        resume: str | None,
        notify: Callable[[Note], object] | None,
        on_event: Callable[[Json], object] | None,
        limits: dict[str, float],
    ) -> None:
        self.cwd = os.path.abspath(cwd)
        if not os.path.isdir(self.cwd):
            raise TenterhookError(f"{self.cwd} is not a folder.")
        if permission_mode not in ("default", "strict"):
            raise TenterhookError(f"permission_mode is 'default' or 'strict', not {permission_mode!r}.")
        self.notify = notify or (lambda note: None)
        self.emit = on_event or (lambda event: None)
        self.limits = Limits.of(engine_of(hooks).agent_settings, limits)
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
            self._model = Model(client or cleanup.enter_context(connect()), self.emit, self._warn)
            self.transcript = Transcript(resume, self.emit, self._warn)
            cleanup.callback(self.transcript.close)
            self.tools = Toolbox(self.cwd, self.limits)
            cleanup.callback(self.tools.close)
            self._cleanup = cleanup.pop_all()
        self.fields: dict[str, Any] = {
            "host": "tenterhook",
            "session_id": self.transcript.session_id,
            "transcript_path": str(self.transcript.path),
            "cwd": self.cwd,
            "project_dir": self.cwd,
            "permission_mode": permission_mode,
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
        outcome = self._hooks.dispatch(kind(**self.fields, **fields), notify=self.notify)
        if not ("prompt" in fields and outcome.blocked):
            self._context += outcome.context
        return outcome

    def say(self, text: str, source: str) -> None:
        """Add a user message, with the context that hooks have offered since the last one."""
        context, self._context = self._context, []
        self.transcript.add_text(source, text, *context)

    def next_reply(self) -> Reply:
        reply = self._model.reply(
            model=self._model_name,
            max_tokens=self.limits.max_tokens,
            system=SYSTEM_PROMPT,
            tools=self.tools.specs,
            messages=self.transcript.to_send(),
            cache_control={"type": "ephemeral"},
        )
        self.emit({"type": "usage", **reply.usage})
        if reply.content:
            self.transcript.add_reply(reply.content, reply.stop_reason, reply.usage)
        elif reply.stop_reason == "end_turn":
            self._warn("The model's reply was empty.")
        return reply

    def close(self) -> None:
        state, self._state = self._state, "closed"
        with self._cleanup:
            if state in ("started", "ready"):
                self.fire(SessionEnd)

    def _warn(self, text: str) -> None:
        self.notify(Note(text, "error", "tenterhook"))

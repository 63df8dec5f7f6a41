"""Model calls in the Claude Agent SDK. The CLI has no event for them, only some just before or after."""

import logging
from typing import Any

from tenterhook import Outcome, printable
from tenterhook.adapters._shared import Json
from tenterhook.hosts.frameworks import Guard, Session, StoppedError


class ModelCalls:
    """Those of one session."""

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

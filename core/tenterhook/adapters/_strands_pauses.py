"""Approval by interrupt.

On resuming, Strands starts a call again from the model's arguments, perhaps in another process. The verdict
waits in the store, and the agent's state has the arguments that were shown, for a process without that store
to judge afresh. An interrupt is named after what it shows, so its answer can approve nothing else.
"""

import hashlib
import json

from strands.interrupt import InterruptException
from strands.middleware import ExecuteToolContext

from tenterhook import Outcome
from tenterhook.adapters._shared import Json, question_about
from tenterhook.adapters._strands_run import Memory, Run
from tenterhook.hosts.frameworks import Call, Paused, keep_paused, take_paused


class Approval:
    remark = ""
    """The person's words, if they refused."""

    def __init__(self, run: Run, context: ExecuteToolContext, call: Call, arguments: Json) -> None:
        self._session, self._context, self._call, self._arguments = run.session, context, call, arguments
        self._name, self._id = context.tool_use["name"], context.tool_use["toolUseId"]
        self._memory, self._key = Memory(context.agent), f"call:{self._name}:{self._id}"
        self._waiting: Json | None = self._memory.get(self._key)
        self._round: int = self._waiting["round"] if self._waiting else 0
        # Only the event loop can be interrupted, and not `agent.tool.name()`.
        self.can_pause = run.can_pause and "event_loop_cycle_id" in context.invocation_state

    @property
    def is_resumed(self) -> bool:
        return self._waiting is not None

    async def settled(self) -> Outcome:
        """The verdict to act on. Raises `InterruptException` while the person has yet to answer."""
        outcome = await self._resumed(self._waiting) if self._waiting else await self._call.judge()
        if outcome.decision != "ask" or outcome.answer is not None:
            return outcome
        if self._session.guard.ask is not None or not self.can_pause:
            return await self._call.settle(outcome, None)
        try:
            approved = self._answer(self._record(outcome))
        except InterruptException:
            await self.keep(outcome)
            raise
        # This very question has its answer, as when a hook retries the call.
        return await self._call.settle(outcome, approved == self._call.arguments(outcome))

    async def keep(self, outcome: Outcome) -> None:
        """Remember an open question, or the verdict on a call whose tool has paused."""
        self._memory.set(self._key, self._record(outcome))
        await keep_paused(self._session, {self._key: Paused(self._name, self._arguments, outcome)})

    async def _resumed(self, waiting: Json) -> Outcome:
        shown = waiting["args"]
        approved = self._answer(waiting) if waiting["is_question"] else shown
        self._memory.set(self._key, None)
        paused = (await take_paused(self._session, self._key)).get(self._key)
        stored = paused.outcome if paused and self._record(paused.outcome) == waiting else None
        if not waiting["is_question"]:
            return stored or await self._call.judge(shown)
        if approved is None:
            return await self._call.settle(stored or self._question(waiting), False)
        if approved == shown:
            outcome = stored or await self._call.judge(shown, rewrite=False)
        else:
            outcome = await self._call.judge(approved)
        if outcome.decision == "ask" and self._call.arguments(outcome) == approved:
            return await self._call.settle(outcome, True)
        self._round += 1
        return outcome

    def _record(self, outcome: Outcome) -> Json:
        record = {
            "args": self._call.arguments(outcome),
            "plugin": outcome.plugin,
            "reason": outcome.reason,
            "is_question": outcome.decision == "ask",
            "round": self._round,
        }
        as_stored: Json = json.loads(json.dumps(record))
        return as_stored

    def _answer(self, record: Json) -> Json | None:
        """The arguments that the person approved, if any."""
        shown: Json = record["args"]
        identity = json.dumps([self._name, shown, record["round"]], sort_keys=True)
        question = {
            "type": "tool_approval",
            "tool_call_id": self._id,
            "name": self._name,
            "args": shown,
            "description": f"{record['plugin']}: {record['reason']}",
        }
        name = f"tenterhook:{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
        match self._context.interrupt(name, reason=question).response:
            case True:
                return shown
            case str(word) if word.strip().lower() in ("y", "yes"):
                return shown
            case {"args": dict(edited), **rest} if not rest:
                return edited
            case {"message": str(message)}:
                self.remark = message
        return None

    def _question(self, record: Json) -> Outcome:
        """As much of a question as it takes to tell observers that it was refused."""
        names = self._session.guard.names(self._name)
        return question_about(names, record["args"], record["plugin"], record["reason"])

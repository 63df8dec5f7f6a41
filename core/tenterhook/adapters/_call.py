"""One tool call, in the steps between which a framework may pause it."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any, NoReturn

from tenterhook import Note, Outcome, PreToolUse, TenterhookError, ToolReply
from tenterhook.adapters._guard import Session, run_now

Json = dict[str, Any]
Tool = Callable[[Json], Coroutine[Any, Any, Any]]

FORMAT_VERSION = 1
MAX_QUESTIONS = 3  # about one call: a handler's edit and a plugin's rewrite could undo each other for ever
KEPT_CHANGING = "Permission denied: a plugin changed the call each time that it was edited."


class Passing(BaseException):
    """Takes something out through the kernel, which would read a tool's `Exception` as its failure."""

    def __init__(self, cargo: Any) -> None:
        self.cargo = cargo


class Call:
    """Arguments go in and come out under the app's names. Events and outcomes have ours."""

    def __init__(self, session: Session, name: str, arguments: Mapping[str, Any], call_id: str) -> None:
        self._session, self._names = session, session.guard.names(name)
        self._fields = {
            **session.fields,
            "tool_name": self._names.tool,
            "tool_use_id": call_id,
            "original_input": self._names.for_hooks(arguments),
        }
        self._event = PreToolUse(**self._fields, tool_input=self._fields["original_input"])

    def arguments(self, outcome: Outcome) -> Json:
        return self._names.for_app(outcome.tool_input)

    async def judge(self, approved: Mapping[str, Any] | None = None) -> Outcome:
        """Run the hooks before the tool, up to a question, which is left for `settle`.

        :param approved: Arguments that the person has approved or written, to judge in place of the model's.
        """

        def hold(question: Outcome) -> NoReturn:
            raise Passing(question)

        event = self._event
        if approved is not None:
            event = PreToolUse(**self._fields, tool_input=self._names.for_hooks(approved))
        try:
            return await self._session.dispatch(event, ask=hold, approved=approved is not None)
        except Passing as held:
            question: Outcome = held.cargo
            return question

    async def settle(self, question: Outcome, answer: bool | None) -> Outcome:
        """Close a question. Without an answer it goes to the `ask` option, or else is refused."""
        ask = self._session.guard.ask if answer is None else lambda _: answer
        return await self._session.dispatch(self._event, ask=ask, resume=question)

    async def run(self, tool: Tool, before: Outcome | None = None) -> ToolReply:
        """The whole chain, or what follows `before`. The tool raises `Passing(error)` to raise `error`."""
        if before is not None and before.blocked:
            return ToolReply(before=before, is_error=True)
        guard = self._session.guard
        options: Json = {"ask": guard.ask, "notify": guard.notify, "resume": before}

        async def start(tool_input: Json) -> Any:
            return await tool(self._names.for_app(tool_input))

        try:
            if self._session.blocking:
                return guard.hooks.call_tool(self._event, lambda final: run_now(start(final)), **options)
            return await guard.hooks.acall_tool(self._event, start, **options)
        except Passing as passing:
            signal: BaseException = passing.cargo
        raise signal


def halt_reason(reply: ToolReply) -> str | None:
    halts = (outcome for outcome in (reply.before, reply.after) if outcome and outcome.halt)
    return next((f"{outcome.plugin} ended the turn: {outcome.reason}" for outcome in halts), None)


def pack(outcome: Outcome) -> Json:
    """An outcome as plain data, to keep while a call is paused."""
    notes = [[str(note), note.kind, note.plugin] for note in outcome.notes]
    return {"version": FORMAT_VERSION, "outcome": {**vars(outcome), "notes": notes}}


def unpack(data: Json) -> Outcome:
    if data["version"] != FORMAT_VERSION:
        raise TenterhookError(f"A paused call has format version {data['version']}. Upgrade tenterhook.")
    fields = data["outcome"]
    return Outcome(**{**fields, "notes": tuple(Note(*note) for note in fields["notes"])})

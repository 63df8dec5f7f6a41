"""One tool call, in the steps between which a framework may pause it."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any, NoReturn

from tenterhook._model.events import PreToolUse
from tenterhook._model.outcome import Outcome, ToolReply
from tenterhook.hosts.frameworks._blocking import run_blocking
from tenterhook.hosts.frameworks._session import Session
from tenterhook.hosts.frameworks._stopped import StoppedError, halted

Json = dict[str, Any]
Tool = Callable[[Json], Coroutine[Any, Any, Any]]


class Passing(BaseException):
    """Takes something out through the kernel, which would read a tool's `Exception` as its failure."""

    def __init__(self, cargo: Any) -> None:
        self.cargo = cargo


class Call:
    """Arguments go in and come out under the app's names. Events and outcomes have ours.

    `run` alone does everything. A framework that can pause calls `judge`, shows an open question with
    `arguments`, gives the answer to `settle`, and passes that outcome to `run`.
    """

    halt: StoppedError | None = None
    """Set by `run` if a plugin ended the turn. Hand back the result, and call the model no more."""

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
        """What would run, after rewrites."""
        return self._names.for_app(outcome.tool_input)

    async def judge(self, approved: Mapping[str, Any] | None = None, *, rewrite: bool = True) -> Outcome:
        """Run the hooks before the tool, up to a question, which is left for `settle`.

        :param approved: Arguments that the person has approved or written, to judge in place of the model's.
        :param rewrite: False if they are known to be what the hooks' own rewrites left.
        """

        def hold(question: Outcome) -> NoReturn:
            raise Passing(question)

        event = self._event
        if approved is not None:
            event = PreToolUse(**self._fields, tool_input=self._names.for_hooks(approved))
        try:
            return await self._session.dispatch(
                event, ask=hold, approved=approved is not None, rewrite=rewrite
            )
        except Passing as held:
            question: Outcome = held.cargo
            return question

    async def settle(self, question: Outcome, answer: bool | None) -> Outcome:
        """Close a question. Without an answer it goes to the `ask` option, or else is refused."""
        ask = self._session.guard.ask if answer is None else lambda _: answer
        return await self._session.dispatch(self._event, ask=ask, resume=question)

    async def run(self, tool: Tool, before: Outcome | None = None) -> ToolReply:
        """The whole chain, or what follows `before`. The tool raises `Passing(error)` to raise `error`."""
        reply = await self._run(tool, before)
        for outcome in (reply.after, reply.before):
            if outcome is not None and outcome.halt:
                self.halt = halted(outcome)
        return reply

    async def _run(self, tool: Tool, before: Outcome | None) -> ToolReply:
        if before is not None and before.blocked:
            return ToolReply(before=before, is_error=True)
        guard = self._session.guard
        options: Json = {"ask": guard.ask, "notify": guard.notify, "resume": before}

        async def start(tool_input: Json) -> Any:
            return await tool(self._names.for_app(tool_input))

        try:
            if self._session.blocking:
                return guard.hooks.call_tool(self._event, lambda final: run_blocking(start(final)), **options)
            return await guard.hooks.acall_tool(self._event, start, **options)
        except Passing as passing:
            signal: BaseException = passing.cargo
        raise signal

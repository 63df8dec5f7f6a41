"""What the parts of one Pydantic AI run share."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import ToolCallPart

from tenterhook import ToolReply
from tenterhook.adapters._shared import stopped_as
from tenterhook.hosts import frameworks
from tenterhook.hosts.frameworks import Call, Session


class StoppedError(frameworks.StoppedError, AgentRunError):
    """A plugin rejected the prompt or ended the turn, so the run has no output of the type it promised."""


def as_run_error() -> AbstractContextManager[None]:
    """An `AgentRunError` gets the conversation so far, with which the app can go on."""
    return stopped_as(StoppedError)


@dataclass
class Execution:
    """A call, from the outermost of our hooks to the innermost."""

    part: ToolCallPart
    failure: tuple[Call, ToolReply, Exception] | None = None
    """The tool raised this, and other capabilities may yet recover."""


@dataclass
class RunState:
    session: Session = field(init=False)
    """Made as the run begins, when its context is complete."""
    executions: dict[str | None, Execution] = field(default_factory=dict)
    deferred: set[str] = field(default_factory=set)
    """Calls whose results, if they get any, will come from the app and not through our toolset."""
    halt: frameworks.StoppedError | None = None

    def note_halt(self, call: Call) -> None:
        self.halt = self.halt or call.halt

    def end_if_halted(self) -> None:
        if self.halt is not None:
            with as_run_error():
                raise self.halt

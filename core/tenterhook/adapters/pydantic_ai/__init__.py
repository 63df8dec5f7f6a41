"""Hooks for Pydantic AI agents."""

from typing import Any, Unpack

from tenterhook import Hooks
from tenterhook.adapters._shared import needs_extra
from tenterhook.hosts.frameworks import Guard, Options

with needs_extra("pydantic-ai"):
    from pydantic_ai import RunContext
    from pydantic_ai.capabilities import AbstractCapability

    from tenterhook.adapters.pydantic_ai._run import Innermost, ModelRun, Run, StoppedError

__all__ = ["StoppedError", "capability"]


def capability(hooks: Hooks, **options: Unpack[Options]) -> AbstractCapability[Any]:
    """Put this in `Agent(capabilities=[...])`. It goes nearest the tools, wherever it is listed."""
    return Tenterhook(Guard(hooks, "pydantic-ai", options, StoppedError))


class Tenterhook(Innermost):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        # The framework charges for each method that a capability has, at every model call.
        watches_model = self._guard.hooks.implements(
            "rewrite_prompt", "pre_model_call", "rewrite_answer", "post_model_call"
        )
        return ModelRun(self._guard) if watches_model else Run(self._guard)

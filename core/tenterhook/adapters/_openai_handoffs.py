"""An OpenAI Agents handoff: a call like any other, which leads to a guarded agent."""

import copy
import json
from collections.abc import Callable
from typing import Any

from agents import Agent, Handoff, RunContextWrapper

from tenterhook import ToolError
from tenterhook.adapters._openai_pauses import parsed
from tenterhook.adapters._openai_run import UnguardableError, current_run
from tenterhook.adapters._shared import Json, resolved
from tenterhook.hosts.frameworks import Call

Adopt = Callable[[Agent[Any]], Agent[Any]]


def guarded_handoff(handoff: Handoff[Any, Any], adopt: Adopt) -> Handoff[Any, Any]:
    outer = copy.copy(handoff)
    outer.on_invoke_handoff, outer.failure_error_function = Transfer(handoff, adopt), _explain
    vars(outer)["get_transfer_message"] = lambda agent: current_run().transfer_message
    return outer


class _NotTransferredError(Exception):
    """Its text is for the model, which stays with the same agent."""


def _explain(context: RunContextWrapper[Any], error: Exception) -> str:
    if isinstance(error, _NotTransferredError):
        return str(error)
    raise error


class Transfer:
    def __init__(self, handoff: Handoff[Any, Any], adopt: Adopt) -> None:
        self._handoff, self._adopt = handoff, adopt

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
        run, handoff, given = current_run(), self._handoff, parsed(arguments)
        if given is None:
            raise _NotTransferredError(f"The arguments of {handoff.tool_name} must be a JSON object.")
        targets: list[Agent[Any]] = []
        fatal: list[Exception] = []

        async def transfer(final: Json) -> str:
            try:
                targets.append(self._adopt(await handoff.on_invoke_handoff(context, json.dumps(final))))
            except Exception as error:
                if handoff.failure_error_function is None or isinstance(error, UnguardableError):
                    fatal.append(error)
                    raise
                text = await resolved(handoff.failure_error_function(context, error))
                raise ToolError(str(text), error_type=type(error).__name__) from error
            return handoff.get_transfer_message(targets[0])

        call = Call(run.session, handoff.tool_name, given, run.handoff_id)
        reply = await call.run(transfer)
        if fatal:
            raise fatal[0]
        run.halt(call.halt)
        if reply.is_error:
            raise _NotTransferredError(reply.text)
        run.transfer_message = reply.text
        return targets[0]

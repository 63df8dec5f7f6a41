"""The rows of `adapters.py` for Strands, which cannot be installed beside the other frameworks."""

import asyncio
import gc
import json
import sys

from adapter_timing import GATES, TARGET, AsyncNoOp, NoOp, aprobe, report, wanted
from strands import Agent, tool
from strands.agent.conversation_manager import NullConversationManager
from strands.hooks import BeforeToolCallEvent
from strands.middleware import ExecuteToolStage
from strands.models import Model

from tenterhook import Hooks
from tenterhook.adapters.strands import plugin


class Scripted(Model):
    update_config = structured_output = None

    def get_config(self):
        return {"model_id": "scripted", "context_window_limit": 200_000}

    async def stream(self, messages, *arguments, **options):
        done = len(messages) > 2 * wanted[0]
        start = {} if done else {"toolUse": {"toolUseId": str(len(messages)), "name": "aprobe"}}
        delta = {"text": "done"} if done else {"toolUse": {"input": json.dumps({"cmd": "ls"})}}
        yield {"messageStart": {"role": "assistant"}}
        yield {"contentBlockStart": {"start": start}}
        yield {"contentBlockDelta": {"delta": delta}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn" if done else "tool_use"}}


def add_hook(agent):
    agent.add_hook(lambda event: None, BeforeToolCallEvent)


def add_middleware(agent):
    agent.add_middleware(ExecuteToolStage.Input, lambda context: context)


def strands_runs(loop, add_gate, gate):
    def run(own_gates, plugins):
        options = {"callback_handler": None, "conversation_manager": NullConversationManager()}
        agent = Agent(Scripted(), tools=[tool(aprobe)], plugins=plugins, **options)
        for _ in range(own_gates):
            add_gate(agent)

        def once():
            loop.run(agent.invoke_async("Go."))
            agent.messages.clear()
            agent.event_loop_metrics = type(agent.event_loop_metrics)()  # or its traces pile up

        return once

    return run(0, []), run(GATES, []), run(0, [plugin(Hooks([gate] * GATES))])


def main():
    gc.freeze()
    with asyncio.Runner() as loop:
        missed = [
            report("Strands, beside its hooks", TARGET, strands_runs(loop, add_hook, NoOp)),
            report(
                "Strands, async plugins beside its middleware",
                None,
                strands_runs(loop, add_middleware, AsyncNoOp),
            ),
        ]
    return int(any(missed))


if __name__ == "__main__":
    sys.exit(main())

"""What ten no-op plugins add to a tool call in Pydantic AI and LangChain, beside ten of their own hooks.

Each side has ten separately written gates that do nothing, all sync or all async. The figure is a whole
run less the same run with no hooks, divided by its tool calls, so prompt and stop hooks are in it too.
"""

import asyncio
import gc
import statistics
import sys
import time

import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from tenterhook import Hooks, hookimpl
from tenterhook.adapters.langchain import middleware
from tenterhook.adapters.pydantic_ai import capability

GATES, CALLS, ROUNDS = 10, 20, 15
TARGET = 1.0
ran = []


class NoOp:
    @hookimpl
    def pre_tool_use(self, event):
        return None


class AsyncNoOp:
    @hookimpl
    async def pre_tool_use(self, event):
        return None


def plugins(is_async):
    return Hooks([AsyncNoOp if is_async else NoOp] * GATES)


def probe(cmd: str) -> str:
    """Do nothing."""
    ran.append(cmd)
    return "ok"


async def aprobe(cmd: str) -> str:
    """Do nothing."""
    return probe(cmd)


def pydantic_runs(loop, is_async):
    async def reply(messages, info):
        done = len(messages) > 2 * CALLS
        return ModelResponse([TextPart("done") if done else ToolCallPart("aprobe", {"cmd": "ls"})])

    def gate(ctx, *, call, tool_def, args):
        return args

    async def agate(ctx, *, call, tool_def, args):
        return args

    def run(capabilities):
        agent = pydantic_ai.Agent(FunctionModel(reply), tools=[aprobe], capabilities=capabilities)
        return lambda: loop.run(agent.run("Go."))

    own = [
        pydantic_ai.capabilities.Hooks(before_tool_execute=agate if is_async else gate) for _ in range(GATES)
    ]
    return run([]), run(own), run([capability(plugins(is_async))])


class Chat(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        calls = [{"id": str(len(messages)), "name": "probe", "args": {"cmd": "ls"}}]
        message = AIMessage("done") if len(messages) > 2 * CALLS else AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, *arguments, **options):
        return self._generate(*arguments, **options)


def langchain_runs(loop, is_async, saves=False):
    def gate(request, handler):
        return handler(request)

    async def agate(request, handler):
        return await handler(request)

    def run(stack):
        tools, saver = [tool("probe")(aprobe if is_async else probe)], InMemorySaver() if saves else None
        agent = create_agent(Chat(), tools, middleware=stack, checkpointer=saver)

        def once():
            given = {"messages": [("user", "Go.")]}, {"configurable": {"thread_id": "thread"}}
            loop.run(agent.ainvoke(*given)) if is_async else agent.invoke(*given)
            if saver:
                saver.delete_thread("thread")

        return once

    own = [wrap_tool_call(name=f"gate{index}")(agate if is_async else gate) for index in range(GATES)]
    return run([]), run(own), run([middleware(plugins(is_async))])


def added(runs, clock):
    """Seconds per call over the first run. The runs take turns, so that a busy machine slows them alike."""

    def timed(run):
        ran.clear()
        gc.collect()
        started = clock()
        run()
        seconds = clock() - started
        assert len(ran) == CALLS
        return seconds / CALLS

    bare, *others = zip(*([timed(run) for run in runs] for _ in range(ROUNDS)), strict=True)
    return [statistics.median(a - b for a, b in zip(other, bare, strict=True)) for other in others]


def main():
    clock, missed = time.process_time if "--cpu" in sys.argv else time.perf_counter, False
    gc.freeze()
    with asyncio.Runner() as loop:
        for name, runs in (
            ("Pydantic AI, sync hooks", pydantic_runs(loop, False)),
            ("Pydantic AI, async hooks", pydantic_runs(loop, True)),
            ("LangChain, sync", langchain_runs(loop, False)),
            ("LangChain, async", langchain_runs(loop, True)),
            ("LangChain, sync, with a checkpointer", langchain_runs(loop, False, saves=True)),
            ("LangChain, async, with a checkpointer", langchain_runs(loop, True, saves=True)),
        ):
            own, ours = added(runs, clock)
            times = f"its own {own * 1e6:.0f} µs, ours {ours * 1e6:.0f} µs"
            print(f"{name}: {times}: {ours / own:.2f}x (target {TARGET}x)")
            missed |= ours / own > TARGET
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

"""What ten no-op plugins add to a tool call in each framework, beside ten of its own hooks.

`adapter_timing.py` has the method. Strands needs another environment, so it has `strands_adapter.py`.
"""

import asyncio
import gc
import os
import sys
import tempfile
from contextlib import ExitStack

import agents
import claude_agent_sdk as claude
import pydantic_ai
from adapter_timing import (
    ASYNC_TARGET,
    CALLS,
    GATES,
    TARGET,
    AsyncNoOp,
    NoOp,
    aprobe,
    probe,
    ran,
    report,
    wanted,
)
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from tenterhook import Hooks
from tenterhook.adapters import claude_agent_sdk as claude_adapter
from tenterhook.adapters.langchain import middleware
from tenterhook.adapters.openai_agents import guard
from tenterhook.adapters.pydantic_ai import capability
from tenterhook.testing import ScriptedModel


def pydantic_runs(loop, is_async, plugin):
    async def reply(messages, info):
        done = len(messages) > 2 * wanted[0]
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
    return run([]), run(own), run([capability(Hooks([plugin] * GATES))])


class Chat(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        calls = [{"id": str(len(messages)), "name": "probe", "args": {"cmd": "ls"}}]
        message = AIMessage("done") if len(messages) > 2 * wanted[0] else AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, *arguments, **options):
        return self._generate(*arguments, **options)


def langchain_runs(loop, is_async, plugin, saves=False):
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
    return run([]), run(own), run([middleware(Hooks([plugin] * GATES))])


class OpenAIModel(agents.Model):
    stream_response = None

    async def get_response(self, system_instructions, input, *arguments, **options):
        number = str(len(input))
        if len(input) > 2 * wanted[0]:
            content = [ResponseOutputText(type="output_text", text="done", annotations=[])]
            item = ResponseOutputMessage(
                type="message", id=number, role="assistant", status="completed", content=content
            )
        else:
            item = ResponseFunctionToolCall(
                type="function_call", call_id=number, name="aprobe", arguments='{"cmd": "ls"}'
            )
        return agents.ModelResponse([item], agents.Usage(), None)


def openai_runs(loop):
    def gate(data):
        return agents.ToolGuardrailFunctionOutput.allow()

    def agent(guardrails):
        tools = [agents.function_tool(aprobe, tool_input_guardrails=guardrails)]
        return agents.Agent("probe", model=OpenAIModel(), tools=tools)

    def run(agent):
        config = agents.RunConfig(tracing_disabled=True)
        return lambda: loop.run(agents.Runner.run(agent, "Go.", max_turns=CALLS + 1, run_config=config))

    own = [agents.tool_input_guardrail(gate) for _ in range(GATES)]
    return run(agent([])), run(agent(own)), run(guard(agent([]), Hooks([NoOp] * GATES)))


def claude_runs(loop, stack):
    """Each side keeps the SDK's real CLI running, in an empty home, and clears its conversation for a run."""

    @claude.tool("probe", "Do nothing.", {"cmd": str})
    async def sdk_probe(arguments):
        return {"content": [{"type": "text", "text": probe(arguments["cmd"])}]}

    async def gate(payload, tool_use_id, context):
        return {}

    def replies():
        while True:
            yield "done" if len(ran) == wanted[0] else {"tool": "mcp__app__probe", "input": {"cmd": "ls"}}

    def run(options):
        client = claude.ClaudeSDKClient(options)
        loop.run(client.connect())
        stack.callback(lambda: loop.run(client.disconnect()))

        async def once():
            model.requests.clear()
            for prompt in ("/clear", "Go."):
                await client.query(prompt)
                async for _ in client.receive_response():
                    pass

        return lambda: loop.run(once())

    def options(hooks=None):
        servers = {"app": claude.create_sdk_mcp_server("app", tools=[sdk_probe])}
        return claude.ClaudeAgentOptions(
            cwd=home, tools=[], mcp_servers=servers, allowed_tools=["mcp__app__probe"], hooks=hooks
        )

    model, path = ScriptedModel(replies(), strict=False), os.environ["PATH"]
    home, url = stack.enter_context(tempfile.TemporaryDirectory()), stack.enter_context(model.serve())
    os.environ.clear()  # the CLI inherits it
    os.environ.update(HOME=home, PATH=path, ANTHROPIC_API_KEY="scripted", ANTHROPIC_BASE_URL=url)
    os.environ.update(CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1", DISABLE_AUTOUPDATER="1")
    own = {"PreToolUse": [claude.HookMatcher(hooks=[gate] * GATES)]}
    return run(options()), run(options(own)), run(claude_adapter.guard(options(), Hooks([NoOp] * GATES)))


def main():
    missed = False
    gc.freeze()
    with asyncio.Runner() as loop, ExitStack() as stack:
        for name, target, runs in (
            ("Pydantic AI, beside its sync hooks", TARGET, pydantic_runs(loop, False, NoOp)),
            ("Pydantic AI, beside its async hooks", TARGET, pydantic_runs(loop, True, NoOp)),
            ("LangChain, invoke", TARGET, langchain_runs(loop, False, NoOp)),
            ("LangChain, ainvoke", TARGET, langchain_runs(loop, True, NoOp)),
            (
                "Pydantic AI, async plugins beside its async hooks",
                ASYNC_TARGET,
                pydantic_runs(loop, True, AsyncNoOp),
            ),
            ("LangChain, ainvoke, async plugins", None, langchain_runs(loop, True, AsyncNoOp)),
            ("LangChain, invoke, with a checkpointer", None, langchain_runs(loop, False, NoOp, saves=True)),
            ("OpenAI Agents SDK, beside its tool guardrails", TARGET, openai_runs(loop)),
            ("Claude Agent SDK, beside its hook callbacks", TARGET, claude_runs(loop, stack)),
        ):
            missed |= report(name, target, runs)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

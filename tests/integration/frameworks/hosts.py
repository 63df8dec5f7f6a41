"""Each framework, in each way that it can be run and can ask."""

import asyncio
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk
import pydantic_ai
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic_ai import DeferredToolRequests
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from tenterhook import Hooks
from tenterhook.adapters.claude_agent_sdk import guard as guard_options
from tenterhook.adapters.claude_agent_sdk import sdk_hooks
from tenterhook.adapters.langchain import middleware
from tenterhook.adapters.pydantic_ai import capability
from tenterhook.testing import ScriptedModel
from tests.support.hosts import TOOLS, InProcess, OurAgent, shell


@contextmanager
def pydantic_model(scripted):
    with scripted.serve() as url:
        yield AnthropicModel(
            "claude-sonnet-5-6", provider=AnthropicProvider(api_key="scripted", base_url=url)
        )


@dataclass
class PydanticAI(InProcess):
    asks_by: str
    name = "pydantic-ai"

    def converse(self, hooks, model, prompt):
        if self.asks_by != "callback":
            self.options["ask"] = None
        with pydantic_model(model) as self.model:
            return asyncio.run(self.talk(hooks, prompt))

    async def talk(self, hooks, prompt):
        result = await self.agent(hooks).run(prompt)
        while isinstance(result.output, DeferredToolRequests):
            # As another process would: with new objects, and the history from JSON.
            result = await self.agent(Hooks.load()).run(
                message_history=ModelMessagesTypeAdapter.validate_json(result.all_messages_json()),
                deferred_tool_results=self.handle(None, result.output),
            )
        return result.output

    def agent(self, hooks):
        def run_shell(cmd: str) -> str:
            return shell(cmd, pydantic_ai.ToolFailed)

        way = self.answer is not None and self.asks_by
        capabilities = [capability(hooks, tools=TOOLS, **self.options)]
        capabilities += [HandleDeferredToolCalls(self.handle)] * (way == "handler")
        output_type = [str, DeferredToolRequests] if way == "pause" else str
        return pydantic_ai.Agent(
            self.model, tools=[run_shell], capabilities=capabilities, output_type=output_type
        )

    def handle(self, ctx, requests):
        answers = {call.tool_call_id: self.decide(call.args_as_dict()["cmd"]) for call in requests.approvals}
        return requests.build_results(approvals=answers)


class ScriptedChat(BaseChatModel):
    """Puts LangChain's messages to a `ScriptedModel`, which holds them to the Messages API's rules."""

    client: Any

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        reply = self.client.messages.create(
            model="scripted", max_tokens=100, messages=map(_on_wire, messages)
        )
        text = "".join(block.text for block in reply.content if block.type == "text")
        uses = (block for block in reply.content if block.type == "tool_use")
        calls = [{"id": use.id, "name": use.name, "args": use.input} for use in uses]
        usage = {"input_tokens": reply.usage.input_tokens, "output_tokens": reply.usage.output_tokens}
        message = AIMessage(
            text, tool_calls=calls, usage_metadata={**usage, "total_tokens": sum(usage.values())}
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


def _on_wire(message):
    if isinstance(message, ToolMessage):
        result = {"tool_use_id": message.tool_call_id, "is_error": message.status == "error"}
        return {"role": "user", "content": [{"type": "tool_result", "content": message.content, **result}]}
    if isinstance(message, AIMessage):
        uses = [
            {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["args"]}
            for call in message.tool_calls
        ]
        return {"role": "assistant", "content": uses or message.content}
    return {"role": "user", "content": message.content}


def invoke(agent, given, is_async, thread="thread"):
    given = {"messages": [("user", given)]} if isinstance(given, str) else given
    config = {"configurable": {"thread_id": thread}} if agent.checkpointer else None
    return asyncio.run(agent.ainvoke(given, config)) if is_async else agent.invoke(given, config)


@dataclass
class LangChain(InProcess):
    asks_by: str
    is_async: bool
    name = "langchain"

    def converse(self, hooks, model, prompt):
        @tool
        def run_shell(cmd: str) -> str:
            """Run a command."""
            return shell(cmd, ToolException)

        run_shell.handle_tool_error = True
        saver = InMemorySaver() if self.asks_by == "interrupt" and self.answer is not None else None
        if saver:
            self.options["ask"] = None

        def step(hooks, given):
            guard = middleware(hooks, tools=TOOLS, **self.options)
            chat = ScriptedChat(client=model.client())
            agent = create_agent(chat, [run_shell], middleware=[guard], checkpointer=saver)
            return invoke(agent, given, self.is_async)

        state = step(hooks, prompt)
        while questions := state.get("__interrupt__"):
            state = step(Hooks.load(), Command(resume=self.decide(questions[0].value["args"]["cmd"])))
        return state["messages"][-1].content


def cli_environment(url):
    """For the SDK's bundled CLI, on top of the tests' clean environment and empty HOME."""
    return {
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "ENABLE_TOOL_SEARCH": "false",
        "HTTPS_PROXY": url,
        "NO_PROXY": "127.0.0.1",
    }


def query(model, prompt="Go.", **options):
    async def main(url):
        settings = sdk.ClaudeAgentOptions(env=cli_environment(url), permission_mode="default", **options)
        messages = []
        async with sdk.ClaudeSDKClient(settings) as client:
            for each in [prompt] if isinstance(prompt, str) else prompt:
                await client.query(each)
                messages += [message async for message in client.receive_response()]
        return messages

    with model.serve() as url:
        return asyncio.run(main(url))


@dataclass
class AgentSdk(InProcess):
    asks_by: str
    name, strict, bash = "claude-agent-sdk", False, OurAgent.bash

    def converse(self, hooks, model, prompt):
        async def can_use_tool(name, tool_input, context):
            if self.decide(tool_input["command"]):
                return sdk.PermissionResultAllow()
            return sdk.PermissionResultDeny(message="No.")

        own = self.asks_by == "can_use_tool" and self.answer is not None
        options = sdk.ClaudeAgentOptions(can_use_tool=can_use_tool if own else None)
        safe = guard_options(options, hooks, **self.options | ({"ask": None} if own else {}))
        return query(
            model,
            prompt,
            hooks=safe.hooks,
            allowed_tools=["Bash", "Agent"],
            can_use_tool=safe.can_use_tool,
        )

    def run_subagent(self, replies):
        task = {"description": "Help", "prompt": "SUBTASK", "run_in_background": False}
        return self.run([{"tool": "Agent", "input": task}], routes={"SUBTASK": replies})

    def run_compaction(self):
        return self.run([], prompt=["Go.", "/compact"])

    def run_notification(self):
        """The CLI sends one when a question has gone unanswered for six seconds."""

        async def can_use_tool(name, tool_input, context):
            async with asyncio.timeout(30):
                while "Notification" not in (Path.home() / "observed.jsonl").read_text():
                    await asyncio.sleep(0.1)
            return sdk.PermissionResultDeny(message="No.")

        model = ScriptedModel([self.bash("touch ASK.ran")], strict=False)
        query(model, hooks=sdk_hooks(Hooks.load()), can_use_tool=can_use_tool)

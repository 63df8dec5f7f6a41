"""The table's column for the OpenAI Agents SDK."""

import asyncio
from dataclasses import dataclass

import pytest
from agents import Agent, function_tool

from tenterhook import Hooks, TenterhookError
from tenterhook.adapters.openai_agents import guard
from tenterhook.testing.conformance import Run
from tests.integration.clients.drivers import text_in
from tests.integration.frameworks.openai_app import Responses, answered, talk
from tests.support.host_table import SCENARIOS, check
from tests.support.hosts import TOOLS, InProcess, shell


@function_tool(failure_error_function=lambda context, error: str(error))
def run_shell(cmd: str) -> str:
    return shell(cmd, RuntimeError)


@dataclass
class OpenAIAgents(InProcess):
    asks_by: str
    is_streamed: bool
    name = "openai-agents"

    def run(self, replies, prompt="Go.", answer=False, routes=None):
        self.answer, self.asked, self.shown = answer, [], []
        with Responses(replies, routes).serve() as model:
            try:
                asyncio.run(self.converse(model.url, prompt))
            except TenterhookError as error:
                self.shown.append(error)
        received = text_in(model.requests)
        return Run(len(model.requests), received, model.results, text_in(self.shown), self.asked)

    def run_subagent(self, replies):
        return self.run([{"tool": "helper", "input": {"input": "Now."}}], routes={"Help.": replies})

    async def converse(self, url, prompt):
        events = self.shown if self.is_streamed else None
        result = await talk(url, self.agent(), prompt, events)
        while result.interruptions:
            agent = self.agent()  # as another process would: with new objects, and the state from JSON
            state = await answered(agent, result.to_state().to_string(), self.decide)
            result = await talk(url, agent, state, events)
        self.shown.append(result.final_output)

    def agent(self):
        helper = Agent("helper", instructions="Help.", tools=[run_shell])
        agent = Agent("boss", model="scripted", tools=[run_shell, helper.as_tool("helper", "Helps.")])
        is_there = self.answer is not None
        ask = self.ask if is_there and self.asks_by == "callback" else None
        return guard(agent, Hooks.load(), tools=TOOLS, ask=ask, pause=is_there, notify=self.shown.append)


HOSTS = [OpenAIAgents(way, is_streamed) for way in ("callback", "pause") for is_streamed in (False, True)]


@pytest.mark.parametrize("row", SCENARIOS)
@pytest.mark.parametrize("host", HOSTS, ids=repr)
def test_the_host_does_what_the_table_says(host, row):
    check(row, host)

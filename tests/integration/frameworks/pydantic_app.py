"""A Pydantic AI app with one tool, for the adapter's tests."""

import asyncio
from contextlib import ExitStack

import pytest
from pydantic_ai import Agent, DeferredToolRequests, RunContext, Tool, capabilities

from tenterhook.adapters.pydantic_ai import capability
from tenterhook.testing import ScriptedModel
from tests.integration.clients.drivers import text_in
from tests.integration.frameworks.hosts import pydantic_model
from tests.support.adapters import Policy, results
from tests.support.hosts import TOOLS

PAUSING = [str, DeferredToolRequests]


class App:
    def __init__(self, stack):
        self.stack, self.policy, self.ran, self.shown = stack, Policy(), [], []
        self.hooks, self.metadata = self.policy.hooks, None

    def build(self, *replies, body=None, tool=None, others=(), routes=None, ask=None, **tool_options):
        def run_shell(ctx: RunContext, cmd: str):
            result = body(ctx) if body else "ok"
            self.ran.append(cmd)
            return result

        self.model = ScriptedModel(replies, routes=routes)
        self.agent = Agent(
            self.stack.enter_context(pydantic_model(self.model)),
            tools=[Tool(tool or run_shell, name="run_shell", **tool_options)],
            capabilities=[capability(self.hooks, tools=TOOLS, ask=ask, metadata=self.metadata), *others],
        )
        return self

    def run(self, prompt="Go.", **options):
        self.last = self.stack.loop.run(self.agent.run(prompt, **options))
        return self.last.output

    def converse(self, way, answers, *replies, **options):
        """Give these answers in turn, from a handler or between runs."""
        answers = iter(answers)

        def handle(ctx, requests):
            for part in requests.approvals:
                assert part.args_as_dict() == requests.validated_args[part.tool_call_id]
                self.shown.append(part.args_as_dict()["cmd"])
            return requests.build_results(
                approvals={part.tool_call_id: next(answers) for part in requests.approvals}
            )

        if way == "handler":
            return self.build(
                *replies, others=[capabilities.HandleDeferredToolCalls(handle)], **options
            ).run()
        output = self.build(*replies, **options).run(output_type=PAUSING)
        while isinstance(output, DeferredToolRequests):
            output = self.resume(handle(None, output))
        return output

    def resume(self, answers, history=None):
        history = history or self.last.all_messages()
        return self.run(None, message_history=history, deferred_tool_results=answers, output_type=PAUSING)

    @property
    def result(self):
        return text_in(results(self.model)[-1]["content"])


@pytest.fixture(name="app")
def pydantic_app():
    with ExitStack() as stack:
        stack.loop = stack.enter_context(asyncio.Runner())
        yield App(stack)

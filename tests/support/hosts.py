"""The hosts that need only the anthropic SDK, and what all in-process hosts share."""

import asyncio
import subprocess

import anthropic
from anthropic.lib.tools import ToolError

from tenterhook import Hooks, TenterhookError
from tenterhook.adapters.anthropic import guard_tools, middleware
from tenterhook.agent import Agent
from tenterhook.testing import ScriptedModel
from tenterhook.testing.conformance import Run
from tests.integration.clients.drivers import ClaudeCode, text_in
from tests.support import file_calls

TOOLS = {"run_shell": ("Bash", {"cmd": "command"})}


def shell(command, failure):
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    if done.returncode:
        raise failure(f"Exit code {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


class InProcess:
    strict = True

    def bash(self, command):
        return {"tool": "run_shell", "input": {"cmd": command}}

    def run(self, replies, prompt="Go.", answer=False, routes=None):
        model = ScriptedModel(replies, routes=routes, strict=self.strict)
        self.answer, self.asked, self.shown = answer, [], []
        self.options = {"ask": None if answer is None else self.ask, "notify": self.shown.append}
        try:
            self.shown.append(self.converse(Hooks.load(), model, prompt))
        except TenterhookError as error:
            self.shown.append(error)
        results = [result for last in model.requests[-1:] for result in ClaudeCode._results(None, last)]
        received = text_in(model.requests)
        return Run(
            len(model.requests), received, list(map(text_in, results)), text_in(self.shown), self.asked
        )

    def ask(self, outcome):
        return self.decide(outcome.tool_input["command"])

    def decide(self, command):
        self.asked.append(command)
        return self.answer


class OurAgent(InProcess):
    name = "tenterhook"
    file_calls = staticmethod(file_calls.ours)

    def bash(self, command):
        return {"tool": "Bash", "input": {"command": command}}

    def converse(self, hooks, model, prompt):
        with Agent(hooks, client=model.client(), **self.options) as agent:
            return agent.run(prompt)


def run_tools(client, tools, prompt="Go.", **options):
    messages = [{"role": "user", "content": prompt}]
    runner = client.beta.messages.tool_runner(
        model="scripted", max_tokens=100, tools=tools, messages=messages, thread=False, **options
    )
    return runner.until_done()


class ToolRunner(InProcess):
    name = "anthropic"

    def converse(self, hooks, model, prompt):
        @anthropic.beta_tool
        def run_shell(cmd: str) -> str:
            return shell(cmd, ToolError)

        return run_tools(*self.guard(hooks, model.client(), run_shell), prompt)

    def guard(self, hooks, client, tool):
        options = {"session_id": "one", **self.options}
        tools = guard_tools(hooks, [tool], tools=TOOLS, **options)
        return client.with_middleware(middleware(hooks, **options)), tools


class AsyncToolRunner(ToolRunner):
    async def ask(self, outcome):
        return super().ask(outcome)

    def converse(self, hooks, model, prompt):
        @anthropic.beta_async_tool
        async def run_shell(cmd: str) -> str:
            return shell(cmd, ToolError)

        async def main(url):
            async with anthropic.AsyncAnthropic(api_key="scripted", base_url=url) as client:
                return await run_tools(*self.guard(hooks, client, run_shell), prompt, stream=True)

        with model.serve() as url:
            return asyncio.run(main(url))

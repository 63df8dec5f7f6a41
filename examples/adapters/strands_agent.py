"""Strands, guarded, with its own interrupts: python strands_agent.py "list the files"

Needs the `strands` extra.
"""

import asyncio
import subprocess
import sys

from strands import Agent, tool
from strands.models.anthropic import AnthropicModel

from tenterhook import Hooks, printable
from tenterhook.adapters.strands import plugin


@tool
def run_shell(cmd: str) -> str:
    """Run a shell command."""
    return subprocess.getoutput(cmd)


agent = Agent(
    AnthropicModel(model_id="claude-sonnet-5-6", max_tokens=4096),
    tools=[run_shell],
    plugins=[plugin(Hooks.load(), tools={"run_shell": ("Bash", {"cmd": "command"})})],
    callback_handler=None,
)


async def main(prompt: str) -> None:
    result = await agent.invoke_async(prompt)
    while result.interrupts:
        answers = []
        for question in result.interrupts:
            print(printable(f"{question.reason['args']}\n{question.reason['description']}"), file=sys.stderr)
            approved = sys.stdin.isatty() and input("Allow? [y/N] ") == "y"
            answers.append({"interruptResponse": {"interruptId": question.id, "response": approved}})
        result = await agent.invoke_async(answers)
    print(printable(str(result).strip()))


asyncio.run(main(sys.argv[1]))

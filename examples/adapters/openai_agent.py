"""The OpenAI Agents SDK, guarded, with its own approvals: python openai_agent.py "list the files"

Needs the `openai-agents` extra.
"""

import subprocess
import sys

from agents import Agent, Runner, function_tool

from tenterhook import Hooks, printable
from tenterhook.adapters.openai_agents import guard


@function_tool
def run_shell(cmd: str) -> str:
    """Run a shell command."""
    return subprocess.getoutput(cmd)


agent = guard(
    Agent("assistant", tools=[run_shell]), Hooks.load(), tools={"run_shell": ("Bash", {"cmd": "command"})}
)
result = Runner.run_sync(agent, sys.argv[1])
while result.interruptions:
    state = result.to_state()
    for call in result.interruptions:
        reason = call.raw_item.provider_data["tenterhook"]["reason"]
        print(printable(f"{call.arguments}\n{reason}"), file=sys.stderr)
        if sys.stdin.isatty() and input("Allow? [y/N] ") == "y":
            state.approve(call)
        else:
            state.reject(call)
    result = Runner.run_sync(agent, state)
print(printable(result.final_output))

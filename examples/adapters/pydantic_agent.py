"""Pydantic AI, guarded, with its own approvals: python pydantic_agent.py "list the files"

Needs the `pydantic-ai` extra.
"""

import subprocess
import sys

from pydantic_ai import Agent, DeferredToolRequests

from tenterhook import Hooks, printable
from tenterhook.adapters.pydantic_ai import capability


def run_shell(cmd: str) -> str:
    """Run a shell command."""
    return subprocess.getoutput(cmd)


agent = Agent(
    "anthropic:claude-sonnet-5-6",
    tools=[run_shell],
    output_type=[str, DeferredToolRequests],  # lets a question pause the run
    capabilities=[capability(Hooks.load(), tools={"run_shell": ("Bash", {"cmd": "command"})})],
)
result = agent.run_sync(sys.argv[1])
while isinstance(paused := result.output, DeferredToolRequests):
    answers = {}
    for call in paused.approvals:
        print(printable(f"{call.args}\n{paused.metadata[call.tool_call_id]['reason']}"), file=sys.stderr)
        answers[call.tool_call_id] = sys.stdin.isatty() and input("Allow? [y/N] ") == "y"
    approvals = paused.build_results(approvals=answers)
    result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=approvals)
print(printable(result.output))

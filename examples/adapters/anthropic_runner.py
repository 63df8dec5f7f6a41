"""The anthropic SDK's tool runner, guarded: python anthropic_runner.py "list the files" """

import subprocess
import sys
import uuid

import anthropic

from tenterhook import Hooks, printable
from tenterhook.adapters.anthropic import guard_tools, middleware


@anthropic.beta_tool
def run_shell(cmd: str) -> str:
    """Run a shell command."""
    return subprocess.getoutput(cmd)


def confirm(outcome):
    print(printable(f"{outcome.tool_input}\n{outcome.plugin} asks: {outcome.reason}"), file=sys.stderr)
    return sys.stdin.isatty() and input("Allow? [y/N] ") == "y"


hooks, session = Hooks.load(), str(uuid.uuid4())
names = {"run_shell": ("Bash", {"cmd": "command"})}
tools = guard_tools(hooks, [run_shell], session_id=session, tools=names, ask=confirm)
client = anthropic.Anthropic().with_middleware(middleware(hooks, session_id=session))
runner = client.beta.messages.tool_runner(
    model="claude-sonnet-5-6",
    max_tokens=4096,
    tools=tools,
    thread=False,  # so that it works with compatible servers too
    messages=[{"role": "user", "content": sys.argv[1]}],
)
print(printable("".join(block.text for block in runner.until_done().content if block.type == "text")))

"""LangChain, guarded, with its own interrupts: python langchain_agent.py "list the files"

Needs the `langchain` extra and langchain-anthropic.
"""

import subprocess
import sys
import uuid

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tenterhook import Hooks, printable
from tenterhook.adapters.langchain import middleware


def run_shell(cmd: str) -> str:
    """Run a shell command."""
    return subprocess.getoutput(cmd)


agent = create_agent(
    "anthropic:claude-sonnet-5-6",
    [run_shell],
    middleware=[middleware(Hooks.load(), tools={"run_shell": ("Bash", {"cmd": "command"})})],
    checkpointer=InMemorySaver(),  # lets a question pause the run
)
thread = {"configurable": {"thread_id": str(uuid.uuid4())}}
state = agent.invoke({"messages": [("user", sys.argv[1])]}, thread)
while questions := state.get("__interrupt__"):
    answers = {}
    for question in questions:
        print(printable(f"{question.value['args']}\n{question.value['description']}"), file=sys.stderr)
        answers[question.id] = sys.stdin.isatty() and input("Allow? [y/N] ") == "y"
    state = agent.invoke(Command(resume=answers), thread)
print(printable(state["messages"][-1].text))

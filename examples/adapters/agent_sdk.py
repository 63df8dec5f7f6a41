"""The Claude Agent SDK, guarded: python agent_sdk.py "list the files"

Needs the `claude-agent-sdk` extra. It sets up no way to ask, so a call that raises a question is
refused.
"""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

from tenterhook import Hooks, printable
from tenterhook.adapters.claude_agent_sdk import guard


async def main():
    options = guard(ClaudeAgentOptions(allowed_tools=["Bash"], permission_mode="default"), Hooks.load())
    async for message in query(prompt=sys.argv[1], options=options):
        if isinstance(message, ResultMessage):
            print(printable(message.result or ""))


asyncio.run(main())

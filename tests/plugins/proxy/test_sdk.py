"""Between the official SDK's client and server, in both generations of the protocol."""

import asyncio
import os
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types

from tests.plugins.proxy.support import PROXY


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_our_question_and_the_servers_are_each_asked_once(policy, mode):
    asked, progress = [], []

    async def answer(context, params):
        asked.append(params.message.splitlines()[0])
        is_ours = "approve" in params.requested_schema["properties"]
        return types.ElicitResult(
            action="accept", content={"approve": True} if is_ours else {"memo": "SECRET"}
        )

    async def note(done, total, message):
        progress.append(done)

    async def main():
        command, *words = [*PROXY, "--", sys.executable, str(Path(__file__).with_name("sdk_server.py"))]
        server = StdioServerParameters(command=command, args=words, env=dict(os.environ))
        async with Client(server, mode=mode, elicitation_callback=answer) as client:
            result = await client.call_tool("pay", {"amount": 300}, progress_callback=note)
            return client.protocol_version, result

    version, result = asyncio.run(main())
    assert (version >= "2026-07-28") == (mode == "auto")
    assert asked == ["policy: that is money", "What for?"] and progress
    assert result.structured_content == {"paid": 150, "memo": "***"} and "SECRET" not in str(result)
    assert Path("seen").read_text().splitlines() == ["PreToolUse allow", "PostToolUse pass"]

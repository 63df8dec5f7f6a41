"""Stands in for the person in a headless Claude Code: an MCP server that notes and answers questions.

python person.py QUESTIONS_FILE True|False
"""

import json
import sys


def decide(tool_input):
    with open(sys.argv[1], "a", encoding="utf-8") as file:
        print(json.dumps(tool_input), file=file)
    if sys.argv[2] == "True":
        return {"behavior": "allow", "updatedInput": tool_input}
    return {"behavior": "deny", "message": "No."}


for request in map(json.loads, sys.stdin):
    match request:
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            info = {"name": "person", "version": "1"}
            reply = {
                "result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
            }
        case {"method": "tools/list"}:
            reply = {"result": {"tools": [{"name": "decide", "inputSchema": {"type": "object"}}]}}
        case {"method": "tools/call", "params": {"arguments": {"input": tool_input}}}:
            reply = {"result": {"content": [{"type": "text", "text": json.dumps(decide(tool_input))}]}}
        case _:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)

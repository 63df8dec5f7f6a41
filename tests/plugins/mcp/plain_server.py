"""A stdio server with no SDK: it starts quickly, and can misbehave in ways that the SDK prevents.

Its argument is a JSON list of pages of tools. A tool's name says what calling it does.
"""

import json
import os
import sys


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def call(name, arguments):
    if name == "crash":
        os._exit(3)
    if name == "about":
        return text(json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)}))
    return arguments.get("result") or text(f"{name} got {json.dumps(arguments)}")


def answer(method, params):
    if method == "initialize":
        info = {"name": "plain", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        number = int(params.get("cursor", 0))
        more = {"nextCursor": str(number + 1)} if number + 1 < len(PAGES) else {}
        return {"tools": PAGES[number], **more}
    return call(params["name"], params.get("arguments", {})) if method == "tools/call" else None


PAGES = json.loads(sys.argv[1])
print("Listening on stdio", flush=True)  # as many real servers do, against the protocol
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params") or {}
    if "id" in request and params.get("name") != "hang":
        result = answer(request["method"], params)
        error = {"error": {"code": -32601, "message": "Method not found"}}
        body = error if result is None or params.get("name") == "unknown" else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)

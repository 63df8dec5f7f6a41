"""A stdio server with no SDK, which can misbehave. A tool's name says what calling it does."""

import json
import os
import subprocess
import sys

SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer"}, "who": {"type": "string", "pattern": "^\\w+$"}},
}
held, heard = [], []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value, **more):
    return {"content": [{"type": "text", "text": value}], **more}


def call(request):
    name, arguments = request["params"]["name"], request["params"].get("arguments", {})
    if name == "run":
        done = subprocess.run(["bash", "-c", arguments["command"]], capture_output=True, text=True, input="")
        return text(done.stdout + done.stderr, isError=done.returncode != 0)
    if name == "crash":
        os._exit(3)
    if name == "hold":
        held.append(request["id"])
        return send(method="notifications/progress", params={"progressToken": "p", "progress": 1})
    if name == "finish":
        send(id=held.pop(), result=text("late SECRET"))
    if name == "raw":
        return print(arguments["line"].replace("PAD", "x" * arguments.get("pad", 0)), flush=True)
    if name == "send":
        for message in arguments["messages"]:
            print(json.dumps(message), flush=True)
        return text("sent")
    if name == "heard":
        return text(json.dumps(heard))
    return arguments.get("result") or text(json.dumps(arguments))


for line in sys.stdin:
    request = json.loads(line)
    method = request.get("method")
    heard.append(request["params"]["name"] if method == "tools/call" else method)
    if method == "tools/list":
        send(
            id=request["id"], result={"tools": [{"name": "typed", "inputSchema": {}, "outputSchema": SCHEMA}]}
        )
    elif method == "tools/call":
        if (result := call(request)) is not None:
            send(id=request["id"], result=result)
    elif "id" in request:
        send(id=request["id"], **request["params"].get("reply", {"result": {"method": method}}))

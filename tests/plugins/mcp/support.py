import json
import sys
from pathlib import Path

HERE = Path(__file__).parent


def tool(name, schema=None):
    return {"name": name, "description": f"About {name}", "inputSchema": schema or {"type": "object"}}


def paged(*pages, **more):
    return {
        "command": sys.executable,
        "args": ["-IS", str(HERE / "plain_server.py"), json.dumps(pages)],
        **more,
    }


def plain(*tools, **more):
    """The entry of a server process that lists these tools."""
    return paged([tool(each) if isinstance(each, str) else each for each in tools], **more)


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def offered(chat):
    """The schema of each MCP tool that the model was offered."""
    tools = chat.model.requests[0]["tools"]
    return {each["name"]: each["input_schema"] for each in tools if each["name"].startswith("mcp__")}


def problems(chat):
    return [note for note in chat.notes if not note.endswith((" tool.", " tools."))]

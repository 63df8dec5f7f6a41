"""The text in Gemini CLI's results, and what takes their place."""

import json
import re
from typing import Any

from tenterhook import Event, PostToolUse, PostToolUseFailure

from .calls import Json, mcp_name

MAX_CHARACTERS = 40_000  # Gemini's default for a command's or an MCP tool's output
_WRAPPED = r"(?s)<untrusted_context[^>\n]*>\n(.*)\n</untrusted_context>"


def read(payload: Json) -> tuple[type[Event], Json]:
    """The kind of event, and its fields."""
    response = payload.get("tool_response") or {}
    if error := response.get("error"):
        return PostToolUseFailure, {"error": error.get("message"), "error_type": error.get("type")}
    text = _text(response.get("llmContent"))
    if payload.get("tool_name") == "run_shell_command":
        text = re.sub(r"\AOutput: |\nProcess Group PGID: \d+\Z", "", text)
        if re.search(r"\n(Exit Code: -?[1-9]\d*|Signal: \w+)(\nBackground PIDs: [\d, ]+)?\Z", text):
            return PostToolUseFailure, {"error": text}
    return PostToolUse, {"output": text or "(no output)"}


def replacement(payload: Json, output: str) -> str:
    """Gemini neither shortens a replaced result nor warns the model of it, so we do both as it would."""
    is_shortened = payload["tool_name"] == "run_shell_command" or mcp_name(payload)
    if is_shortened and len(output) > MAX_CHARACTERS:
        head = MAX_CHARACTERS // 5
        tail = MAX_CHARACTERS - head
        output = (
            f"Output too large. Showing first {head:,} and last {tail:,} characters.\n{output[:head]}\n\n"
            f"... [{len(output) - MAX_CHARACTERS:,} characters omitted] ...\n\n{output[-tail:]}"
        )
    if "<untrusted_context" in str((payload.get("tool_response") or {}).get("llmContent")):
        escaped = output.replace("</untrusted_context>", "&lt;/untrusted_context&gt;")
        output = f"<untrusted_context>\n{escaped}\n</untrusted_context>"
    return output


def _text(content: Any) -> str:
    """The text in a string, a part, or a list of them."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if isinstance(content, str):
        return wrapped[1] if (wrapped := re.fullmatch(_WRAPPED, content)) else content
    if content is None:
        return ""
    if isinstance(content, dict) and content.keys() & {"text", "inlineData"}:
        return _text(content.get("text"))
    return json.dumps(content, ensure_ascii=False)

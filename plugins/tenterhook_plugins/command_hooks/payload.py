"""An event in Claude Code's terms, and a hook's replacement for a result in ours."""

import json
from typing import Any

from tenterhook import Event, PostToolUse

# Fields that Claude Code does not send. Some would put a second copy of a long text on stdin.
_OURS = {"dry_run", "host", "messages", "metadata", "original_input", "output", "output_size", "project_dir"}
# Fields of a response that hold the same text. A hook may know only one of the two.
_TWINS = (("stdout", "output"), ("content", "filenames"))


def stdin_for(event: Event) -> bytes:
    fields = {name: value for name, value in vars(event).items() if name not in _OURS and value is not None}
    if event.hook_event_name == "PermissionRequest":
        fields["permission_suggestions"] = []
    if event.hook_event_name == "PreCompact":
        fields["custom_instructions"] = None
    if (tool := fields.get("tool_name", "")).startswith("mcp__"):
        fields["mcp_server"] = {"name": tool.split("__")[1]}
    # No spaces, as in Claude Code: some hooks grep for '"tool_name":"Bash"'.
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True)
    return f"{text}\n".encode(errors="backslashreplace")  # which spells a lone surrogate as JSON does


def text_of(new: Any, event: Event) -> str | None:
    """The text of a hook's `updatedToolOutput`, or None if it changes nothing."""
    old = vars(event).get("tool_response")
    if new == old:
        return None
    if isinstance(new, dict) and isinstance(old, dict):
        for first, second in _TWINS:
            if first in new and second in new and old.get(first) and old.get(second):
                only_second_changed = new[first] == old[first] and new[second] != old[second]
                stale = first if only_second_changed else second
                new = {key: value for key, value in new.items() if key != stale}
    match new:
        case {"type": "text", "file": {"content": str(text)}} | {"numFiles": _, "content": str(text)}:
            return text  # from Read or Grep
        case {"numFiles": _, "filenames": list(names)}:  # from Glob, or Grep that lists files
            return "\n".join(map(str, names))
    return PostToolUse(tool_name="", tool_response=new).output

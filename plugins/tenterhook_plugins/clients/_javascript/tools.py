"""A client's tools as the calls that plugins know, and back."""

from collections.abc import Mapping
from typing import Any, ClassVar

from tenterhook import ToolEvent

Json = dict[str, Any]

_FILE_TOOLS = ("Read", "Write", "Edit")
_OURS_ALONE = ("deletes", "edits")  # in a file tool's input, these mean something to plugins only


class Tools:
    names: ClassVar[Mapping[str, tuple[str, Mapping[str, str]]]]
    """For each of its tools, our name, and ours for its fields."""

    def as_ours(self, payload: Json, event: ToolEvent) -> list[ToolEvent]:
        return [self.renamed(event, event.tool_input)]

    def as_theirs(self, payload: Json, tool_input: Json) -> Json:
        _, fields = self.names.get(payload["tool_name"], ("", {}))
        theirs = {ours: name for name, ours in fields.items()}
        return {theirs.get(key, key): value for key, value in tool_input.items()}

    def locate(self, tool: str, path: str, cwd: str) -> str:
        """The absolute path that the client takes this one for."""
        raise NotImplementedError

    def renamed(self, event: ToolEvent, given: Json) -> ToolEvent:
        if event.tool_name not in self.names:
            return event
        tool, fields = self.names[event.tool_name]
        # The client ignores a field that has our name for one of its own, so a gate must not go by it.
        ignored = (*fields.values(), *(_OURS_ALONE if tool in _FILE_TOOLS else ()))
        tool_input = {fields.get(key, key): value for key, value in given.items() if key not in ignored}
        if tool in ("Grep", "Glob"):
            tool_input.pop("file_path", None)
        for key in ("file_path", "path"):
            if isinstance(path := tool_input.get(key), str) and path:
                tool_input[key] = self.locate(tool, path, event.cwd)
        return event.replace(tool_name=tool, tool_input=tool_input, original_input=tool_input)

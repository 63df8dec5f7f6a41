"""Between an app's names for its tools and arguments, and the ones that plugins know."""

from collections.abc import Mapping
from typing import Any

from tenterhook._errors import TenterhookError

ToolMap = Mapping[str, str | tuple[str, Mapping[str, str]]]


class Names:
    """One tool's names. No two arguments ever share a name, so neither can hide the other from a gate."""

    def __init__(self, tool: str, arguments: Mapping[str, str]) -> None:
        self.tool = tool
        taken = [name for name in arguments.values() if name not in arguments]
        freed = [name for name in arguments if name not in arguments.values()]
        self._ours = {**arguments, **dict(zip(taken, freed, strict=True))}
        self._theirs = {ours: theirs for theirs, ours in self._ours.items()}

    def for_hooks(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {self._ours.get(name, name): value for name, value in arguments.items()}

    def for_app(self, tool_input: Mapping[str, Any]) -> dict[str, Any]:
        return {self._theirs.get(name, name): value for name, value in tool_input.items()}


def read_map(tools: ToolMap) -> dict[str, Names]:
    if not isinstance(tools, Mapping):
        raise TenterhookError(
            'tools= maps names, as in {"run_shell": ("Bash", {"cmd": "command"})}; '
            f"it cannot be a {type(tools).__name__}."
        )
    return {name: _read_entry(name, entry) for name, entry in tools.items()}


def _read_entry(name: object, entry: object) -> Names:
    if not isinstance(name, str):
        raise TenterhookError(f"The keys of tools= are the tools' names, not {name!r}.")
    match entry:
        case str(tool):
            return Names(tool, {})
        case (str(tool), Mapping() as arguments) if all(
            isinstance(word, str) for pair in arguments.items() for word in pair
        ):
            if len(set(arguments.values())) < len(arguments):
                raise TenterhookError(f"tools[{name!r}] gives two arguments the same name: {arguments!r}.")
            return Names(tool, arguments)
    raise TenterhookError(
        f'tools[{name!r}] must be a name or a pair, such as ("Bash", {{"cmd": "command"}}), not {entry!r}.'
    )

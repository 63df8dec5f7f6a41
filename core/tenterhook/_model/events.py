"""What hooks are told. Field and tool names are Claude Code's."""

import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from tenterhook._errors import TenterhookError
from tenterhook._model.outcome import Outcome
from tenterhook._model.output import text_of
from tenterhook._model.record import Record, copy_data

if TYPE_CHECKING:
    from tenterhook._engine.runner import Runner


class Event(Record):
    """The fields and effects of every event. Events are read-only."""

    __slots__ = ("_dispatch",)

    hook_event_name: str = ""
    session_id: str = ""
    transcript_path: str = ""
    cwd: str = ""
    """Where the agent is now. By default, this process's working directory."""
    project_dir: str = ""
    """Where the session began: the workspace. By default, `cwd`."""
    permission_mode: str = "default"
    agent_id: str | None = None
    """Set when a subagent acts."""
    agent_type: str | None = None
    host: str = "library"
    dry_run: bool = False
    """Someone only asks what would happen: judge as usual, but change and store nothing."""

    def __post_init__(self) -> None:
        fields = vars(self)
        fields["hook_event_name"] = type(self).__name__
        fields["cwd"] = os.path.abspath(self.cwd)
        fields["project_dir"] = os.path.abspath(self.project_dir) if self.project_dir else self.cwd

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def add_context(self, text: str) -> None:
        """Tell the model something."""
        self._active().add(text, "context")

    def notify(self, text: str) -> None:
        """Tell the person something, at once where the host can."""
        self._active().add(text, "notice")

    def ask(self, reason: str) -> None:
        """Have the person approve this call, unless a plugin blocks it."""
        self._active().add(reason, "ask")

    def allow(self, reason: str = "allowed") -> None:
        """Let this call skip the host's own prompt. A block or a question still wins."""
        self._active().add(reason, "allow")

    def state(self) -> AbstractContextManager[dict[str, Any]]:
        """Lock this plugin's JSON dict for the session. Don't nest the block or `await` inside it."""
        return self._active().state()

    def to_dict(self) -> dict[str, Any]:
        """A copy of the fields, ready for `json.dumps`."""
        fields: dict[str, Any] = copy_data(vars(self))
        return fields

    @property
    def outcome(self) -> Outcome:
        """The final outcome. Only `observe` has it."""
        outcome = self._active().final
        if outcome is None:
            raise TenterhookError("event.outcome is known only in the observe hook")
        return outcome

    @property
    def hook(self) -> Any:
        """Calls the hooks that plugins declared in `tenterhook_hookspecs`."""
        return self._active().registry.hook

    @property
    def config_paths(self) -> tuple[str, ...]:
        """The config files and local plugins that decide which hooks run. Some may not exist yet."""
        from tenterhook._loading.config import default_paths

        return tuple(dict.fromkeys((*default_paths(self.project_dir), *self._active().hooks._config_paths)))

    @property
    def trusted(self) -> bool:
        """Whether the person trusts `project_dir`, so that files in it may name code to run."""
        from tenterhook._storage.trust import is_trusted

        return is_trusted(self.project_dir)

    def _active(self) -> "Runner":
        dispatch: Runner | None = getattr(self, "_dispatch", None)
        if dispatch is None or dispatch.impl is None:
            raise TenterhookError("this works only inside a hook that Hooks.dispatch is running")
        return dispatch


class SessionStart(Event):
    source: str = "startup"


class SessionEnd(Event):
    reason: str = "other"


class UserPromptSubmit(Event):
    prompt: str = ""


class Stop(Event):
    stop_hook_active: bool = False
    """A stop hook has already sent the agent back to work on this prompt."""
    last_assistant_message: str = ""
    messages: list[Any] | None = None
    """The conversation, where the host has it."""


class ToolEvent(Event):
    tool_name: str
    tool_input: dict[str, Any] = {}  # noqa: RUF012 - hooks only ever get copies
    tool_use_id: str = ""
    original_input: dict[str, Any] = {}  # noqa: RUF012
    """The input before rewrites. By default, `tool_input`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.original_input is ToolEvent.original_input:
            vars(self)["original_input"] = self.tool_input


class PreToolUse(ToolEvent):
    pass


class PermissionRequest(ToolEvent):
    pass


class ResultEvent(ToolEvent):
    output: str = ""
    """The text of `tool_response` or `error`."""
    output_size: int = 0
    """The text's length before anyone shortened it."""
    duration_ms: float | None = None

    def _fill_in(self, field: str) -> None:
        """A caller may give the result in its own shape, as text, or both."""
        fields = vars(self)
        fields["output"] = self.output or text_of(fields[field])
        fields["output_size"] = self.output_size or len(self.output)
        if fields[field] is None or (field == "error" and not fields[field]):
            fields[field] = self.output


class PostToolUse(ResultEvent):
    tool_response: Any = None
    """The result in the host's own shape."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill_in("tool_response")


class PostToolUseFailure(ResultEvent):
    error: str = ""
    error_type: str = "tool_error"
    is_interrupt: bool = False
    is_timeout: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill_in("error")

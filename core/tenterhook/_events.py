"""Defines the events that hooks are given. Field and tool names are Claude Code's."""

import copy
import dataclasses
import os
from collections.abc import Callable, Hashable
from dataclasses import MISSING, dataclass
from functools import cache, partial
from typing import Any, Protocol, Self, TypeVar, dataclass_transform

from tenterhook._data import conforms, from_fields, jsonable, type_name, without_cycles
from tenterhook._errors import TenterhookError, suggest
from tenterhook._outcome import NoteKind, Outcome
from tenterhook._responses import text_of
from tenterhook._trust import is_trusted
from tenterhook.files import default_config_paths, matching_folder
from tenterhook.shell import Command, Script
from tenterhook.shell._changes import Change, Editor, changes_of
from tenterhook.shell._script import script_of

OUTSIDE_A_HOOK = "this works only inside a hook that Hooks.dispatch is running"
_SAME_INPUT: dict[str, Any] = {}  # stands for `tool_input`, since `{}` is an input too


class StateBlock(Protocol):
    """Gives a locked JSON dict to `with`, and to `async with`, which does not stall the loop."""

    def __enter__(self) -> dict[str, Any]: ...
    def __exit__(self, *failure: Any) -> None: ...
    async def __aenter__(self) -> dict[str, Any]: ...
    async def __aexit__(self, *failure: Any) -> None: ...


class Scope(Protocol):
    """The dispatch that an event belongs to. All but `script` work only while a hook runs."""

    is_repeat: bool

    def script(self, event: "ToolEvent") -> Script: ...
    def add(self, text: str, kind: NoteKind) -> None: ...
    def state(self, key: str | None) -> StateBlock: ...
    def final_outcome(self) -> Outcome: ...
    def declared_hooks(self) -> Any: ...
    def config_paths(self) -> tuple[str, ...]: ...
    def on_by_default(self) -> frozenset[str]: ...
    def extend_deadline(self, seconds: float) -> None: ...


StandardCalls = Callable[[str, dict[str, Any]], list[tuple[str, dict[str, Any]]]]


@dataclass(slots=True)
class Attachments:
    """What an event carries beside its fields. A copy of the event has none."""

    scope: Scope | None = None
    editor: Editor | None = None
    standard_calls: StandardCalls | None = None


_NO_ATTACHMENTS = Attachments()


@dataclass_transform(kw_only_default=True, frozen_default=True)
class _Fields:
    """Makes each subclass a frozen, keyword-only dataclass, whose constructor checks what hosts give it."""

    def __init_subclass__(cls) -> None:
        for name, field in getattr(cls, "__dataclass_fields__", {}).items():
            if name in vars(cls):  # a dataclass would ignore a new default that has no annotation
                cls.__annotations__.setdefault(name, field.type)
        for name, annotation in cls.__annotations__.items():
            default = vars(cls).get(name)
            if not isinstance(default, Hashable) and "ClassVar" not in str(annotation):  # such as `{}`
                setattr(cls, name, dataclasses.field(default_factory=partial(copy.copy, default)))
        dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)(cls)

    def __init__(self, **given: Any) -> None:
        """Take `None` for a field's default, and a path for its text."""
        kind, values = type(self).__name__, vars(self)
        fields = _fields_of(type(self))
        for name in given:
            if name not in fields:
                raise TypeError(f"{kind} has no field {name!r}. {suggest(name, fields)}")
        for name, field in fields.items():
            value = given.get(name)
            if value is None:
                value = _default(field)
                if value is MISSING:
                    raise TypeError(f"{kind} needs {name}.")
            elif type(value) is not field.type:
                if isinstance(value, os.PathLike):
                    value = os.fspath(value)
                if not conforms(value, field.type):
                    expected, found = type_name(field.type), type(value).__name__
                    raise TypeError(f"{kind}'s {name} must be {expected}, not {found}.")
            values[name] = value
        self.__post_init__()

    def __post_init__(self) -> None:
        """Fill in the defaults that depend on other fields."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        values = [(name, getattr(self, name), field) for name, field in _fields_of(type(self)).items()]
        shown = [f"{name}={value!r}" for name, value, field in values if value != _default(field)]
        return f"{type(self).__name__}({', '.join(shown)})"


def field_types(kind: type[_Fields]) -> dict[str, Any]:
    """Return the annotation of each field of an event class."""
    return {name: field.type for name, field in _fields_of(kind).items()}


def _list_fields(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(kind)}


_fields_of: Callable[[type], dict[str, dataclasses.Field[Any]]] = cache(_list_fields)


def _default(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


class Event(_Fields):
    """The fields and effects of every event. A subclass's annotations are its fields, and are read-only."""

    __slots__ = ("_attachments",)  # a slot, so that `vars(event)` holds only the fields

    hook_event_name: str = ""
    session_id: str = ""
    transcript_path: str = ""
    cwd: str = ""
    """Where the agent is now. By default, this process's working directory."""
    project_dir: str = ""
    """Where the session began: the workspace. By default, `cwd`."""
    has_folder: bool = True
    """False in an adapter with no `cwd=`, where `cwd` is only where the server runs: don't tell the model."""
    permission_mode: str = "default"
    agent_id: str | None = None
    """Set when a subagent acts."""
    agent_type: str | None = None
    host: str = "library"
    dry_run: bool = False
    """Someone only asks what would happen: judge as usual, but change and store nothing."""
    metadata: dict[str, Any] = {}  # noqa: RUF012 - each event gets its own
    """What the application knows about this run, such as its tenant, user or request."""

    def __post_init__(self) -> None:
        attach(self, _NO_ATTACHMENTS)  # an empty slot is slow to read, since that raises
        fields = vars(self)
        fields["hook_event_name"], fields["metadata"] = type(self).__name__, dict(self.metadata)
        is_same = self.project_dir in ("", self.cwd)
        fields["cwd"] = os.path.abspath(self.cwd) if self.cwd else os.getcwd()
        fields["project_dir"] = self.cwd if is_same else os.path.abspath(self.project_dir)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other values in some fields."""
        changed = object.__new__(type(self))  # a subclass may have a constructor of its own
        _Fields.__init__(changed, **{**vars(self), **changes})
        return changed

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

    def state(self, key: str | None = None) -> StateBlock:
        """Lock this plugin's JSON dict for the session. An async hook uses `async with`. Don't nest it.

        With a key, such as a project or a tenant, the dict is shared by all sessions that use that key.
        """
        return self._active().state(key)

    def extend_deadline(self, seconds: float) -> None:
        """Give this hook more time. A coding client grants it before or after a tool, and at a stop."""
        self._active().extend_deadline(seconds)

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of the fields, ready for `json.dumps`."""
        fields: dict[str, Any] = jsonable(vars(self))
        return fields

    @property
    def outcome(self) -> Outcome:
        """The final outcome. Only `observe` has it."""
        return self._active().final_outcome()

    @property
    def hook(self) -> Any:
        """Calls the hooks that plugins declared in `tenterhook_hookspecs`."""
        return self._active().declared_hooks()

    @property
    def config_paths(self) -> tuple[str, ...]:
        """The config files and local plugins that decide which hooks run. Some may not exist yet."""
        return tuple(dict.fromkeys((*default_config_paths(self.project_dir), *self._active().config_paths())))

    @property
    def on_by_default(self) -> frozenset[str]:
        """The plugins that run only because they are in `tenterhook.workstation`: nobody has enabled them."""
        return self._active().on_by_default()

    @property
    def checkout(self) -> str:
        """The folder that stands for `project_dir` where the call is: itself, or its twin in a worktree."""
        return matching_folder(self.project_dir, self.cwd)

    @property
    def trusted(self) -> bool:
        """Whether the person trusts `project_dir`, so that files in it may name code to run."""
        return is_trusted(self.project_dir)

    def _active(self) -> Scope:
        scope = attachments_of(self).scope
        if scope is None:
            raise TenterhookError(OUTSIDE_A_HOOK)
        return scope


class SessionStart(Event):
    """A session begins, or is resumed."""

    source: str = "startup"


class SessionEnd(Event):
    """A session is over."""

    reason: str = "other"


class UserPromptSubmit(Event):
    """A prompt is about to go to the model."""

    prompt: str = ""
    source: str = "user"
    """Anything else means that the person did not write it, as with a background task's output."""
    prompt_id: str = ""
    """Names the turn, where the host does. A prompt that is typed while the agent works repeats it."""


class PreModelCall(Event):
    """The model is about to be called."""

    model: str = ""


class PostModelCall(Event):
    """The model has answered."""

    model: str = ""
    text: str = ""
    """What the model wrote, apart from its tool calls."""
    input_tokens: int = 0
    output_tokens: int = 0


class PreCompact(Event):
    """A client is about to shorten the conversation."""

    trigger: str = "auto"


class Notification(Event):
    """The host calls for the person's attention."""

    message: str = ""
    notification_type: str = ""


class SubagentStart(Event):
    """A subagent begins."""


class StopEvent(Event):
    """What the stops of an agent and of a subagent have in common."""

    stop_hook_active: bool = False
    """A stop hook has already sent the agent back to work on this prompt."""
    last_assistant_message: str = ""
    messages: list[Any] | None = None
    """The conversation, where the host has it."""


class Stop(StopEvent):
    """The agent wants to end its turn."""


class SubagentStop(StopEvent):
    """A subagent wants to end its work."""


class ToolEvent(Event):
    """What the events before and after a tool have in common."""

    tool_name: str
    tool_input: dict[str, Any] = {}  # noqa: RUF012 - each event gets its own
    tool_use_id: str = ""
    original_input: dict[str, Any] = dataclasses.field(default_factory=lambda: _SAME_INPUT)
    """The input before rewrites. By default, `tool_input`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.original_input is _SAME_INPUT:
            vars(self)["original_input"] = self.tool_input

    def report_secret(self, name: str) -> None:
        """Say that the call's input, or the result's original output, holds the secret of this name."""
        self._active().add(name, "secret")

    def commands(self, pattern: str | None = None) -> tuple[Command, ...]:
        """Return the commands that the call could run, or those that match a pattern like "git push *"."""
        return self.script.commands(pattern)

    def writes(self, glob: str | None = None) -> tuple[str, ...]:
        """Return the paths that the call could write, delete or move away. A glob is as in .gitignore."""
        return self.script.writes(glob)

    def reads(self, glob: str | None = None) -> tuple[str, ...]:
        """Return the paths that the call could read. A glob is as in .gitignore."""
        return self.script.reads(glob)

    def changes(self, glob: str | None = None) -> tuple[Change, ...]:
        """Before a call, return what it would do to each file that it writes. A glob is as in .gitignore."""
        if isinstance(self, ResultEvent):
            raise TenterhookError("changes() works only before a call. After it, writes() lists the files.")
        return changes_of(self.script, self.tool_name, self.tool_input, attachments_of(self).editor, glob)

    @property
    def understood(self) -> bool:
        """False if `commands`, `writes` and `reads` may be incomplete."""
        return self.script.understood

    @property
    def script(self) -> Script:
        """What the call runs, reads and writes. It is worked out once for all plugins."""
        if (scope := attachments_of(self).scope) is not None:
            return scope.script(self)
        original = self.original_input.get("command")
        return script_of(self.tool_name, self.tool_input, self.cwd, self.checkout, (), original)


class PreToolUse(ToolEvent):
    """A tool is about to run."""

    @property
    def is_repeat(self) -> bool:
        """Whether the gates have seen this call already, as before a pause. Judge it, but don't count it."""
        return self._active().is_repeat


class PermissionRequest(ToolEvent):
    """The person is about to be asked about a call."""

    reason: str = ""
    """Why. It is empty if the client asks of its own accord."""
    asked_by: str | None = None
    """The plugin that asks, or None if the client does."""


class ResultEvent(ToolEvent):
    """What a tool's success and its failure have in common."""

    output: str = ""
    """The text of `tool_response` or `error`."""
    output_size: int = 0
    """The text's length before anyone shortened it."""
    duration_ms: float | None = None
    exit_code: int | None = None
    """A command's status, where the host tells it."""
    replaceable: bool = True
    """False if the host cannot apply a rewrite of this output, so that the model gets the original."""

    def _fill_in(self, field: str) -> None:
        """Complete a result that was given in its own shape, as text, or both."""
        fields = vars(self)
        fields[field] = without_cycles(fields[field])
        fields["output"] = self.output or text_of(fields[field])
        fields["output_size"] = self.output_size or len(self.output)
        if fields[field] is None or (field == "error" and not fields[field]):
            fields[field] = self.output

    def replace(self, **changes: Any) -> Self:
        """Return a changed copy. A new response or error brings its own text, unless `output` is given."""
        if "tool_response" in changes or "error" in changes:
            return super().replace(**{"output": None, "output_size": None, **changes})
        changed = super().replace(**changes)
        return changed if self.output or "output" in changes else without_text(changed)


AnyEvent = TypeVar("AnyEvent", bound=Event)


def without_text(event: AnyEvent) -> AnyEvent:
    """Mark a result as having no text. To the constructor, an empty `output` means "work it out"."""
    return from_fields(type(event), {**vars(event), "output": "", "output_size": 0})


def attachments_of(event: Event) -> Attachments:
    """Return what an event carries. It is private because an event's public members are for plugins."""
    return getattr(event, "_attachments", _NO_ATTACHMENTS)


def attach(event: AnyEvent, attachments: Attachments) -> AnyEvent:
    """Set what a new event carries, and return that event."""
    object.__setattr__(event, "_attachments", attachments)
    return event


def with_editor(event: AnyEvent, editor: Editor) -> AnyEvent:
    """Tell a new event of a file tool how its host changes the file, for `changes`. `replace` drops this."""
    return attach(event, dataclasses.replace(attachments_of(event), editor=editor))


def with_standard_calls(event: AnyEvent, standard_calls: StandardCalls) -> AnyEvent:
    """Have the gates judge a call also as the calls of standard tools that its name and input amount to."""
    return attach(event, dataclasses.replace(attachments_of(event), standard_calls=standard_calls))


class PostToolUse(ResultEvent):
    """A tool has succeeded."""

    tool_response: Any = None
    """The result in the host's own shape."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill_in("tool_response")


class PostToolUseFailure(ResultEvent):
    """A tool has failed."""

    error: str = ""
    error_type: str = "tool_error"
    is_interrupt: bool = False
    is_timeout: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill_in("error")

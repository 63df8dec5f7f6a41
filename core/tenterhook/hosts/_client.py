"""One coding client: how its payloads are read, what it is told, and what it can do."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from tenterhook._errors import TenterhookError
from tenterhook._model.events import Event, ToolEvent, UserPromptSubmit, without_text
from tenterhook._model.outcome import Outcome
from tenterhook._model.record import Record, field_types
from tenterhook._model.text import printable
from tenterhook.hosts._answer import US, Answer

if TYPE_CHECKING:
    from tenterhook._hooks import Hooks

Json = dict[str, Any]
_NOT_FROM_A_CLIENT = ("dry_run", "original_input", "output", "output_size", "project_dir", "metadata")


class Traits(Record):
    """What a host does by itself. A plugin reads these rather than a host's name."""

    can_ask: bool = False
    """It takes an open question to the person, and does not tell us the answer."""
    shows_calls: bool = False
    """It shows each call, and our notices only once the hooks have finished."""
    describes_project: bool = False
    """It tells the model about the working directory and the repository."""
    runs_claude_hooks: bool = False
    """It runs the command hooks in Claude Code's settings."""
    hook_folder: str = ""
    """It runs the command hooks that it finds in a folder of this name."""
    types_unseen: bool = False
    """The model can type into a running program, and no hook sees that."""
    own_agent: bool = False
    """It is tenterhook's own agent, which takes `agent_tools` and outlives background hooks."""


class Folders(Record):
    """The places that matter to a gate. A path that ends in a slash stands for all below it."""

    guarded_names: tuple[str, ...] = ()
    """Relative paths that decide which hooks run, in whichever folder they lie."""
    guarded: tuple[str, ...] = ()
    """Absolute paths that do."""
    scratch: tuple[str, ...] = ()
    """Where a client has the model keep plans and memories. A part that is `*` stands for any one name."""
    workspaces: tuple[str, ...] = ()
    """The folders that the person has added to the client's workspace."""

    def is_scratch(self, path: str) -> bool:
        """Whether a path, with its links resolved, is one of `scratch` or lies below one."""
        parts = path.split("/")
        for place in self.scratch:
            wanted = place.rstrip("/").split("/")
            fits = len(parts) >= len(wanted) if place.endswith("/") else len(parts) == len(wanted)
            if fits and all(want in ("*", part) for want, part in zip(wanted, parts, strict=False)):
                return ".." not in parts
        return False


class Client:
    """Subclass this, and name the class in the entry-point group `tenterhook.hosts`.

    One object serves many sessions, so it keeps what it must remember in `memory`.
    """

    name: str = ""
    """Its entry point's name, which is `event.host`."""
    title: str = ""
    program: str = ""
    """Its command, which `doctor` looks for."""
    verified: bool = True
    """False if it follows the client's documentation alone, which `install` and `doctor` then say."""
    traits: Traits = Traits(shows_calls=True, describes_project=True)
    events: Mapping[str, type[Event]] = {}
    """Its own name for each event that `install` subscribes to, and our class."""
    later_events: tuple[str, ...] = ()
    """Those that an older install lacks, which `doctor` does not call a failure."""
    user_settings: str = ""
    """The person's file of hooks, in Claude Code's shape, such as "~/.acme/hooks.json"."""
    project_settings: str = ""
    """A project's, such as ".acme/hooks.json"."""
    installer: str = "tenterhook.hosts.install:Installer"
    """The class that edits and checks its settings. It is named, so that no event has to import it."""
    imitated: bool = False
    """Other clients load its settings, so a payload sent in its name may be theirs."""
    embeddings: Mapping[str, Traits] = {}
    """The hosts that run this client inside a program. They share its folders."""
    command_variables: tuple[str, ...] = ()
    """Environment variables that it sets for the model's commands, and not for hooks."""
    event_variables: tuple[str, ...] = ()
    """Environment variables that it sets anew for each event, whose change must not replace the worker."""

    # Reading a payload

    def recognizes(self, payload: Json) -> bool:
        """Whether only this client sends such a payload. It then takes it from an `imitated` one."""
        return False

    def event_name(self, payload: Json) -> object:
        """The payload's key in `events`."""
        return payload.get("hook_event_name")

    def project_dir(self, payload: Json, environ: Mapping[str, str], directory: str) -> str | None:
        """Where the session began. `directory` is where the client started the hook."""
        return directory

    def read(self, payload: Json, **known: Any) -> list[Event]:
        """The events that a payload stands for: one, or one for each file of a patch. `known` fields win.

        A TypeError, ValueError or LookupError refuses the payload.
        """
        return [self.build(self.events[str(self.event_name(payload))], payload, **known)]

    def build(self, kind: type[Event], payload: Json, **known: Any) -> Event:
        """An event from `known`, and from the payload's fields that have our names."""
        fields: Json = {key: payload.get(key) for key in field_types(kind) if key not in _NOT_FROM_A_CLIENT}
        fields |= {"host": self.name, **known}
        needed = ("tool_name", "tool_input") if issubclass(kind, ToolEvent) else ()
        for name in ("prompt",) if kind is UserPromptSubmit else needed:
            if fields[name] is None:
                raise TypeError(f"{kind.__name__} needs {name}.")
        if kind is UserPromptSubmit and fields["agent_id"] and fields["source"] in (None, "user"):
            fields["source"] = "agent"  # a model wrote it, for its subagent
        event = kind(**fields)
        return without_text(event) if known.get("output") == "" else event

    def identity(self, payload: Json, answer: Answer | None = None) -> bytes | None:
        """What is the same for two entries that get one event. None stands for the payload's own bytes.

        With `answer`, it is for the payload that the next entry gets once the client has applied that.
        """
        return None

    def typed(self, prompt: str) -> str:
        """What the person typed, in a prompt to which the client may have added."""
        return prompt

    # Judging a call

    def can_ask(self, payload: Json) -> bool:
        """Whether it can ask about this call. If not, the refusal offers the person `approve CODE`."""
        return self.traits.can_ask

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        """Whether it can run `answer.new_input`. If not, the model is given the new call to make."""
        return True

    def veto(self, payload: Json, answer: Answer) -> str | None:
        """A reason to refuse a call or prompt that no plugin blocked, because the client would not do what
        was judged. By default, a client cannot replace a prompt.
        """
        event, prompt = answer.event, answer.outcome.prompt
        if isinstance(event, UserPromptSubmit) and prompt not in (None, event.prompt):
            advice = "Send this in its place" if event.source == "user" else "It would have been"
            new = printable(prompt or "")
            return f"A plugin rewrote this prompt, but {self.title} cannot replace one. {advice}:\n{new}"
        return None

    def dispatch(self, hooks: Hooks, event: Event, proceed: Callable[[Event], Outcome]) -> Outcome:
        """`proceed` puts an event to the plugins. Wrap it to make up for what the protocol leaves out."""
        return proceed(event)

    @contextmanager
    def memory(self, hooks: Hooks, event: Event) -> Iterator[Json]:
        """A locked dict that lasts for the session. If the store fails, it is empty and is not kept."""
        stack = ExitStack()
        try:
            data = stack.enter_context(hooks.state(event.session_id, f"{US}.hosts", dry_run=event.dry_run))
        except (OSError, TenterhookError):
            data = {}
        try:
            yield data
        finally:
            with suppress(OSError, TenterhookError):
                stack.close()

    @staticmethod
    def fingerprint(*values: object) -> str:
        """Stands for a call or a text in `memory`, which then does not keep its secrets."""
        from hashlib import sha256

        return sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()

    # Answering

    def reply(self, payload: Json, answer: Answer) -> Json | None:
        """The JSON to print, or None to print nothing. It must refuse a call that `answer` has a reason for,
        unless it asks about it.
        """
        raise NotImplementedError(f"{type(self).__name__} has no reply method")

    def folders(self, project_dir: str) -> Folders:
        """By default, its two settings files are guarded."""
        return Folders(
            guarded_names=(self.project_settings,) if self.project_settings else (),
            guarded=(os.path.expanduser(self.user_settings),) if self.user_settings else (),
        )

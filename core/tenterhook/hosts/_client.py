"""Defines a coding client: how its payloads are read, what it is told, and what it can do."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

from tenterhook._engine.engine import KERNEL
from tenterhook._errors import TenterhookError, printable
from tenterhook._events import (
    Event,
    PermissionRequest,
    PreToolUse,
    ResultEvent,
    SessionStart,
    StopEvent,
    SubagentStart,
    ToolEvent,
    UserPromptSubmit,
    without_text,
)
from tenterhook._hooks import Hooks
from tenterhook._hookspecs import is_guarded
from tenterhook._outcome import Note, Outcome

Json = dict[str, Any]

_NOT_FROM_A_CLIENT = (
    "asked_by",
    "dry_run",
    "original_input",
    "output",
    "output_size",
    "project_dir",
    "metadata",
    "replaceable",
)


@dataclass(frozen=True)
class Answer:
    """What the plugins made of an event. Each text is None where there is nothing to say."""

    event: Event
    outcome: Outcome

    @classmethod
    def failed(cls, event: Event, cause: str) -> Self:
        """Answer in the plugins' place: a guard blocks, output is withheld, and the agent may stop."""
        outcome = Outcome(notes=(Note(cause, "error", KERNEL),))
        if isinstance(event, ToolEvent):
            outcome = outcome.replace(tool_name=event.tool_name, tool_input=event.tool_input)
        if isinstance(event, ResultEvent):
            text = f"[Output withheld. {cause}]"
            outcome = outcome.replace(output=text, tool_response=text)
        elif is_guarded(type(event)):
            outcome = outcome.replace(decision="block", reason=cause, plugin=KERNEL)
        return cls(event, outcome)

    @property
    def reason(self) -> str | None:
        """Why the call or prompt is refused, the objection to a result, or why the agent must go on."""
        return self.outcome.reason if self.outcome.blocked else None

    @property
    def context(self) -> str | None:
        """What the plugins tell the model."""
        return _paragraphs(*self.outcome.context)

    @property
    def feedback(self) -> str | None:
        """`reason` and `context`, for a client that has one field for both."""
        return _paragraphs(self.reason, self.context)

    @property
    def message(self) -> str | None:
        """What the plugins tell the person, safe for a terminal."""
        notes = (note for note in self.outcome.notes if note.kind in ("notice", "error"))
        return printable("\n".join(f"[{note.plugin}] {note}" for note in notes)) or None

    @property
    def new_input(self) -> dict[str, Any] | None:
        """The call's input, if a plugin rewrote it."""
        is_new = isinstance(self.event, PreToolUse) and self.outcome.tool_input != self.event.tool_input
        return self.outcome.tool_input if is_new else None

    @property
    def new_output(self) -> str | None:
        """The result's text, if a plugin rewrote it. Never blank, which clients take for no answer."""
        if not isinstance(self.event, ResultEvent) or self.outcome.output in (None, self.event.output):
            return None
        return _paragraphs(self.outcome.output) or "(no output)"

    @property
    def is_unreplaced(self) -> bool:
        """Whether a plugin rewrote a result that the client cannot replace."""
        event = self.event
        return isinstance(event, ResultEvent) and not event.replaceable and self.new_output is not None


@dataclass(frozen=True)
class ExitReply:
    """A reply by exit status, which holds even if the client's shell prints something before it."""

    stderr: str
    status: int = 2
    stdout: str = ""
    """The same reply as JSON, for a client or an entry that does not go by the status."""


@dataclass(frozen=True, kw_only=True)
class Traits:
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


@dataclass(frozen=True, kw_only=True)
class Folders:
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
        """Say whether a path, with its links resolved, is one of `scratch` or lies below one."""
        parts = path.split("/")
        for place in self.scratch:
            wanted = place.rstrip("/").split("/")
            fits = len(parts) >= len(wanted) if place.endswith("/") else len(parts) == len(wanted)
            if fits and all(want in ("*", part) for want, part in zip(wanted, parts, strict=False)):
                return ".." not in parts
        return False


class Client:
    """Speaks one client's protocol. Name a subclass in the entry-point group `tenterhook.hosts`.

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
    results_event: str = ""
    """The key in `events`, for a plain `Event`, at which a block keeps the model from reading results."""
    user_settings: str = ""
    """The person's file of hooks, in Claude Code's shape, such as "~/.acme/hooks.json"."""
    project_settings: str = ""
    """A project's, such as ".acme/hooks.json"."""
    installer: str = "tenterhook.hosts.install:Installer"
    """The class that edits and checks its settings. It is spelt as in an entry point."""
    max_context: int | None = None
    """The largest `context_size` that it gives the model whole."""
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
        """Say whether only this client sends such a payload. It then takes it from an `imitated` one."""
        return False

    def event_name(self, payload: Json) -> object:
        """Return the payload's key in `events`."""
        return payload.get("hook_event_name")

    def project_dir(self, payload: Json, environ: Mapping[str, str], directory: str) -> str | None:
        """Return where the session began. `directory` is where the client started the hook."""
        return directory

    def read(self, payload: Json, **known: Any) -> list[Event]:
        """Turn a payload into events: one, or one for each file of a patch. `known` fields win.

        A TypeError, ValueError or LookupError refuses the payload.
        """
        return [self.build(self.events[str(self.event_name(payload))], payload, **known)]

    def build(self, kind: type[Event], payload: Json, **known: Any) -> Event:
        """Make an event from `known`, and from the payload's fields that have our names."""
        names = (field.name for field in dataclasses.fields(kind))
        fields: Json = {name: payload.get(name) for name in names if name not in _NOT_FROM_A_CLIENT}
        fields |= {"host": self.name, **known}
        for name in _required_fields(kind):
            if fields[name] is None:
                raise TypeError(f"{kind.__name__} needs {name}.")
        if kind is UserPromptSubmit and fields["agent_id"] and fields["source"] in (None, "user"):
            fields["source"] = "agent"  # a model wrote it, for its subagent
        event = kind(**fields)
        return without_text(event) if known.get("output") == "" else event

    def identity(self, payload: Json, answer: Answer | None = None) -> bytes | None:
        """Return what is the same for two entries that get one event. None stands for the whole payload.

        With `answer`, it is for the payload that the next entry gets once the client has applied that.
        """
        return None

    def typed(self, prompt: str) -> str:
        """Return what the person typed, in a prompt to which the client may have added."""
        return prompt

    # Judging a call

    def can_ask(self, payload: Json) -> bool:
        """Say whether it can ask about this call. If not, the refusal offers the person `approve CODE`."""
        return self.traits.can_ask

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        """Say whether it can run `answer.new_input`. If not, the model is given the new call to make."""
        return True

    def veto(self, payload: Json, answer: Answer) -> str | None:
        """Give a reason to refuse a call or prompt, if the client would not do what was judged.

        By default, a client cannot replace a prompt.
        """
        event, prompt = answer.event, answer.outcome.prompt
        if isinstance(event, UserPromptSubmit) and prompt not in (None, event.prompt):
            advice = "Send this in its place" if event.source == "user" else "It would have been"
            new = printable(prompt or "")
            return f"A plugin rewrote this prompt, but {self.title} cannot replace one. {advice}:\n{new}"
        return None

    def dispatch(self, hooks: Hooks, event: Event, proceed: Callable[[Event], Outcome]) -> Outcome:
        """Put an event to the plugins with `proceed`. Override this to fill a gap in the protocol."""
        return proceed(event)

    @contextmanager
    def memory(self, hooks: Hooks, event: Event) -> Iterator[Json]:
        """Open a locked dict that lasts for the session. If the store fails, it is empty and is not kept."""
        stack = ExitStack()
        try:
            data = stack.enter_context(
                hooks.state(event.session_id, f"{KERNEL}.hosts", dry_run=event.dry_run)
            )
        except (OSError, TenterhookError):
            data = {}
        try:
            yield data
        finally:
            with suppress(OSError, TenterhookError):
                stack.close()

    @staticmethod
    def fingerprint(*values: object) -> str:
        """Hash a call or a text for `memory`, which then does not keep its secrets."""
        return sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()

    # Answering

    def carry_over(self, hooks: Hooks, answer: Answer) -> Answer:
        """Move notes between this final answer and a later one, where a reply has no room for them."""
        return answer

    def shortfalls(self, answer: Answer) -> list[str]:
        """List what the plugins wanted and the client cannot do. `ClaudeLike` tells the person."""
        found = [self._leak_warning(answer.outcome)] if answer.is_unreplaced else []
        size = self.context_size(answer)
        if self.max_context is not None and size > self.max_context:
            plugins = ", ".join(dict.fromkeys(note.plugin for note in answer.outcome.context))
            found.append(
                f"The model gets only a part of the context from {plugins or answer.outcome.plugin}: "
                f"its size is {size:,}, and the limit in {self.title} is {self.max_context:,}."
            )
        return found

    def _leak_warning(self, outcome: Outcome) -> str:
        cause = f"A plugin rewrote the output of {outcome.tool_name}, but {self.title} cannot replace it."
        if not outcome.secrets:
            return f"{cause} The model sees the original, with anything that was to be redacted."
        names = ", ".join(outcome.secrets)
        if self.results_event and outcome.halt and not outcome.reason:  # our own halt, and no plugin's
            return (
                f"{cause} The conversation now holds these secrets, so it is safest to rotate them: {names}"
            )
        return f"{cause} The model sees the original, so rotate these secrets: {names}"

    def context_size(self, answer: Answer) -> int:
        """Measure a reply's context as the client does. By default that is its length in JavaScript."""
        return len((answer.context or "").encode("utf-16-le", "replace")) // 2

    def reply(self, payload: Json, answer: Answer) -> Json | ExitReply | None:
        """Return the JSON to print, an `ExitReply`, or None to print nothing.

        It must refuse a call that `answer` has a reason for, unless it asks about it.
        """
        raise NotImplementedError(f"{type(self).__name__} has no reply method")

    def folders(self, project_dir: str) -> Folders:
        """Return the places that matter to a gate. By default, its two settings files are guarded."""
        return Folders(
            guarded_names=(self.project_settings,) if self.project_settings else (),
            guarded=(os.path.expanduser(self.user_settings),) if self.user_settings else (),
        )


class ClaudeLike(Client):
    """A client that reads replies as Claude Code does. Override `parts` where it differs."""

    def reply(self, payload: Json, answer: Answer) -> Json | ExitReply | None:
        return self.json_reply(payload, answer) or None

    def json_reply(self, payload: Json, answer: Answer) -> Json:
        """Join the `parts` into one reply, which also tells of the `shortfalls`."""
        warnings = (Note(text, "error", KERNEL) for text in self.shortfalls(answer))
        answer = Answer(answer.event, with_notes(answer.outcome, *warnings))
        # Some clients discard a whole reply for one null or empty text.
        top, specific = (
            {key: value for key, value in part.items() if value is not None and value != ""}
            for part in self.parts(payload, answer)
        )
        if specific:
            top["hookSpecificOutput"] = {"hookEventName": self.event_name(payload), **specific}
        return top

    def parts(self, payload: Json, answer: Answer) -> tuple[Json, Json]:
        """Return the reply's own fields, and those of its `hookSpecificOutput`. A None is left out."""
        event, outcome = answer.event, answer.outcome
        top: Json = {"systemMessage": answer.message}
        if outcome.halt:
            top |= {"continue": False, "stopReason": printable(outcome.reason or "")}
        specific: Json = {}
        if isinstance(event, PreToolUse):
            specific = {"additionalContext": answer.context, **self._permission_decision(payload, answer)}
        elif isinstance(event, PermissionRequest):
            specific = {"decision": _behavior(answer)}
        elif isinstance(event, StopEvent):
            if answer.reason:  # context alone would make the agent go on
                top |= {"decision": "block", "reason": answer.feedback}
        elif isinstance(event, UserPromptSubmit | ResultEvent):
            specific = {"additionalContext": answer.context, "updatedToolOutput": answer.new_output}
            if answer.reason:
                top |= {"decision": "block", "reason": answer.reason}
        elif isinstance(event, SessionStart | SubagentStart):
            specific = {"additionalContext": answer.context}
        elif answer.reason:
            top |= {"decision": "block", "reason": printable(answer.reason)}
        return top, specific

    def _permission_decision(self, payload: Json, answer: Answer) -> Json:
        decision = answer.outcome.decision
        if decision == "block" or (decision == "ask" and not self.can_ask(payload)):
            return {"permissionDecision": "deny", "permissionDecisionReason": answer.reason}
        return {
            "permissionDecision": None if decision == "pass" else decision,
            "permissionDecisionReason": printable(answer.outcome.reason or ""),
            "updatedInput": answer.new_input,
        }


def _behavior(answer: Answer) -> Json | None:
    """Answer a permission request. With None, the client asks the person."""
    if answer.outcome.decision == "block":
        interrupt = {"interrupt": True} if answer.outcome.halt else {}
        return {"behavior": "deny", "message": answer.reason, **interrupt}
    return {"behavior": "allow"} if answer.outcome.decision == "allow" else None


def with_notes(outcome: Outcome, *notes: Note) -> Outcome:
    """Return an outcome with more notes at its end."""
    return outcome.replace(notes=(*outcome.notes, *notes))


def _required_fields(kind: type[Event]) -> tuple[str, ...]:
    if issubclass(kind, ToolEvent):
        return ("tool_name", "tool_input")
    return ("prompt",) if kind is UserPromptSubmit else ()


def _paragraphs(*texts: str | None) -> str | None:
    return "\n\n".join(text for text in texts if text and text.strip()) or None

"""One event's way through the hooks: which run, in what order, and who has the last word."""

from collections.abc import Awaitable, Callable

from tenterhook._engine.runner import Runner, resolve
from tenterhook._errors import TenterhookError
from tenterhook._model.events import PermissionRequest, PreToolUse
from tenterhook._model.outcome import Note, Outcome
from tenterhook._model.record import copy_data

Ask = Callable[[Outcome], bool | Awaitable[bool]]

KERNEL = "tenterhook"  # the plugin named when the kernel itself decides
# For the events about which nobody is asked.
HOOKS_FOR = {
    "SessionStart": ("session_start",),
    "UserPromptSubmit": ("user_prompt_submit",),
    "PostToolUse": ("rewrite_output", "post_tool_use"),
    "PostToolUseFailure": ("rewrite_output", "post_tool_use_failure"),
    "Stop": ("stop",),
    "SessionEnd": ("session_end",),
}


class Dispatch(Runner):
    def run(self, ask: Ask | None, resume: Outcome | None, approved: bool) -> Outcome:
        try:
            if isinstance(self.event, PreToolUse):
                self._before_tool(ask, resume, approved)
            else:
                self._other_event()
        except KeyboardInterrupt:
            self.bridge = None  # observers run although the caller has gone
            self.record("Interrupted before the hooks had finished.", "block", KERNEL)
            self._replace_output("[Output withheld: the hooks were interrupted.]")
            self._observe()
            raise
        return self._observe()

    def _before_tool(self, ask: Ask | None, resume: Outcome | None, approved: bool) -> None:
        if resume is None:
            self._judge(approved)
        else:
            self.fields["tool_input"] = copy_data(resume.tool_input)
            self._show(PreToolUse)
            self.notes[:0] = [note for note in resume.notes if note.kind not in ("notice", "error")]
            self.verdict = Note(resume.reason or "", "ask", resume.plugin or KERNEL)
        if ask is not None and (question := self.verdict) is not None and question.kind == "ask":
            self._check_cancelled()
            self.answer = resolve(ask(self._outcome()), self.bridge) is True
            if self.answer:
                self.verdict = Note(question, "allow", question.plugin)
            else:
                self.record("Permission denied by user", "block", question.plugin)

    def _judge(self, approved: bool) -> None:
        given = self.fields["tool_input"]
        self.registry.hook.rewrite_input(event=self.event)
        self.registry.hook.pre_tool_use(event=self.event)
        if self.verdict is not None:
            return
        if approved and self.fields["tool_input"] != given:
            rewrites = [note for note in self.notes if note.kind == "rewrite"]
            self.record("it changed the call after it was approved", "ask", rewrites[-1].plugin)
        if self.notes:
            self.verdict = _strongest(self.notes)
        if self.verdict is None and self.event.permission_mode == "strict":
            self.verdict = self.record("no plugin allowed this call, and the mode is strict", "ask", KERNEL)
        if (question := self.verdict) is not None and question.kind == "ask":
            self._show(PermissionRequest)
            self._request_permission(question)
            self._show(PreToolUse)

    def _request_permission(self, question: Note | None) -> None:
        earlier = len(self.notes)
        if self.registry.hook.permission_request(event=self.event) is None:
            reply = _strongest(self.notes[earlier:])
            self.verdict = _strongest(self.notes) if reply and reply.kind == "ask" else reply or question

    def _other_event(self) -> None:
        name = self.event.hook_event_name
        if name == "PermissionRequest":
            return self._request_permission(None)
        for hook in HOOKS_FOR[name]:
            getattr(self.registry.hook, hook)(event=self.event)
        if name == "Stop":
            self._cap_continuations()
        return None

    def _cap_continuations(self) -> None:
        limit, count = self.hooks._max_continuations, 0
        if self.verdict is None and not self.registry.implements("stop"):
            return
        try:
            with self._state(KERNEL) as state:
                key = f"continuations:{self.event.agent_id or ''}"
                count = state.get(key, 0) if self.fields["stop_hook_active"] else 0
                state[key] = count + (self.verdict is not None)
            problem = f"Gave up after {count} forced continuations" if count >= limit else None
        except (OSError, TenterhookError) as error:
            # Without a count only a first attempt is known to be under the cap.
            first = limit > 0 and not self.fields["stop_hook_active"]
            problem = None if first else f"Gave up, since continuations cannot be counted ({error})"
        if self.verdict is not None and problem and not self.halt:
            self.halt = True
            self.record(f"{problem}; the work is unfinished: {self.verdict}", "error", self.verdict.plugin)

    def _observe(self) -> Outcome:
        if self.registry.implements("observe"):
            self.final = self._outcome()
            self.registry.hook.observe(event=self.event)
        return self._outcome()


def _strongest(notes: list[Note]) -> Note | None:
    """All questions as one, or else the first allow."""
    if asks := [note for note in notes if note.kind == "ask"]:
        asker = asks[0].plugin
        lines = (note if note.plugin == asker else f"{note.plugin}: {note}" for note in asks)
        return Note("\n".join(dict.fromkeys(lines)), "ask", asker)
    return next((note for note in notes if note.kind == "allow"), None)

"""The replies of all hooks as one. Only their order in the files counts, never which finished first."""

from collections.abc import Iterable

from tenterhook import Block, Event, PermissionRequest, PreToolUse, Stop, SubagentStop

from .reply import Reply


class Verdict:
    """Tells the person and the model what they are to know. The rest is for the hookimpl to return."""

    def __init__(self, event: Event, replies: list[Reply]) -> None:
        self._replies = replies
        for reply in replies:
            for notice in reply.notices:
                event.notify(notice)
        reasons, context = [reply.block for reply in replies], [reply.context for reply in replies]
        if isinstance(event, Stop | SubagentStop):  # where context, too, sends the agent back to work
            reasons, context = [text for reply in replies for text in (reply.block, reply.context)], []
        for text in filter(None, context):
            event.add_context(text)
        halt = _joined(reply.halt for reply in replies)
        self.halt = Block(halt, halt=True) if halt else None
        self.block = None
        if any(reasons):
            self.block = Block(_joined([*reasons, *(reply.halt for reply in replies)]), halt=bool(halt))
        elif halt and isinstance(event, Stop | SubagentStop):
            event.notify(halt)
        rewrites = [reply.tool_input for reply in replies if reply.tool_input is not None]
        self.tool_input = rewrites[-1] if rewrites else None
        self.output = next((reply.output for reply in reversed(replies) if reply.output is not None), None)
        if not (self.block and isinstance(event, PreToolUse)):
            self._report_lost_rewrites(event)

    def ask_or_allow(self, event: PreToolUse | PermissionRequest) -> None:
        final = event.tool_input if self.tool_input is None else self.tool_input
        for reply in self._replies:
            approved = event.tool_input if reply.tool_input is None else reply.tool_input
            if reply.ask:
                event.ask(reply.ask)
            elif reply.allow and approved == final:  # an allow holds only for the input that its hook meant
                event.allow(reply.allow)

    def _report_lost_rewrites(self, event: Event) -> None:
        """One of two redactors would otherwise stop working, and nobody would know."""
        for reply in self._replies:
            if reply.tool_input not in (None, self.tool_input) or reply.output not in (None, self.output):
                event.notify(f"The rewrite by the {reply.handler} is lost, since a later hook made one too.")


def _joined(texts: Iterable[str | None]) -> str:
    return "\n".join(dict.fromkeys(filter(None, texts)))

"""Warns about results that are large enough to crowd the model's context."""

from tenterhook import Event, PostToolUse, PostToolUseFailure, hookimpl


class LargeOutput:
    """Tells the person of a result with more than `threshold` characters."""

    def __init__(self, threshold: int = 100_000) -> None:
        self.threshold = threshold

    @hookimpl
    def observe(self, event: Event) -> None:
        if isinstance(event, PostToolUse | PostToolUseFailure) and event.output_size > self.threshold:
            event.notify(f"large output: {event.tool_name} produced {event.output_size:,} characters")

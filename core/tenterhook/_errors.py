"""Exceptions, and the wording that they share."""

from collections.abc import Iterable


class TenterhookError(Exception):
    """The base of every error that tenterhook raises. Its text names the cause."""


class ConfigError(TenterhookError):
    """A config file or flag is wrong."""


class UntrustedError(TenterhookError):
    """A project's config asks for something that only a trusted folder may do."""


class PluginError(TenterhookError):
    """A plugin breaks the rules of a hookspec."""


class ToolError(TenterhookError):
    """Raise this from a tool to fail with exactly this text, and to fill in the failure event."""

    def __init__(
        self,
        message: str,
        *,
        error_type: str = "tool_error",
        is_timeout: bool = False,
        output_size: int | None = None,
    ) -> None:
        super().__init__(message)
        self.error_type = error_type
        self.is_timeout = is_timeout
        self.output_size = output_size


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them."""
    import difflib

    choices = sorted(known)
    if nearest := difflib.get_close_matches(name, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."


def sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def describe(error: BaseException, *, with_message: bool = True) -> str:
    """An exception on one line, with the place that raised it unless that is our own code."""
    import os
    import traceback

    if isinstance(error, TenterhookError) and (with_message or isinstance(error, PluginError)):
        return str(error).rstrip(".")
    text = type(error).__name__
    if with_message:
        text = " ".join(line.strip() for line in traceback.format_exception_only(error)).rstrip(".")
    ours = (os.path.dirname(os.path.dirname(__file__)) + os.sep, "<")
    places = [
        f" ({frame.f_code.co_filename}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith(ours)
    ]
    return text + "".join(places[-1:])

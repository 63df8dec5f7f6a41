"""Defines the exceptions, and words errors and other people's text for display."""

import difflib
import re
import traceback
from collections.abc import Iterable

ON_WINDOWS = "tenterhook does not run on Windows itself. Install it, and whatever uses it, inside WSL."
# Controls (but not tab and newline), what reorders or breaks a line, and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


class TenterhookError(Exception):
    """The base of every error that tenterhook raises. Its text names the cause."""


class ConfigError(TenterhookError):
    """A config file or flag is wrong."""


class UntrustedError(TenterhookError):
    """A project's config asks for something that only a trusted folder may do."""


class PluginError(TenterhookError):
    """A plugin breaks the rules of a hookspec."""


class StoreError(TenterhookError):
    """A store cannot lock, read or save. The model may read its text, so that holds no address."""


class ToolError(TenterhookError):
    """Raise this from a tool to fail with exactly this text, and to fill in the failure event."""

    def __init__(
        self,
        message: str,
        *,
        error_type: str = "tool_error",
        is_timeout: bool = False,
        output_size: int | None = None,
        exit_code: int | None = None,
    ) -> None:
        super().__init__(message)
        self.error_type = error_type
        self.is_timeout = is_timeout
        self.output_size = output_size
        self.exit_code = exit_code


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or all of them."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(name, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."


def suggest_or_upgrade(name: str, known: Iterable[str]) -> str:
    """Do as `suggest` does, for a name of ours that a later release may have."""
    return f"{suggest(name, known)} If it is from a later tenterhook, upgrade."


def sentence(text: str) -> str:
    """End the text with a full stop, unless it has an ending."""
    return text if text.endswith((".", "?")) else f"{text}."


def describe(error: BaseException, *, with_message: bool = True, package: str | None = None) -> str:
    """Describe an exception on one line for the person, with its place unless that is our own code.

    :param package: Whose fault it is taken to be. By default, the first package that we called.
    """
    if isinstance(error, StoreError) and error.__cause__ is not None:
        return f"{str(error).rstrip('.')} ({str(error.__cause__).rstrip('.')})"
    if isinstance(error, TenterhookError) and (with_message or isinstance(error, PluginError)):
        return str(error).rstrip(".")
    text = type(error).__name__
    if with_message:
        text = " ".join(line.strip() for line in traceback.format_exception_only(error)).rstrip(".")
    places: dict[str, str] = {}  # the innermost of each package
    for frame, line in traceback.walk_tb(error.__traceback__):
        owner = str(frame.f_globals.get("__name__")).partition(".")[0]
        if owner not in ("tenterhook", "importlib"):
            places[owner] = f" ({frame.f_code.co_filename}:{line})"
    return text + places.get(package or "", next(iter(places.values()), ""))


def authors_traceback(error: BaseException) -> str:
    """Format a plugin's exception from its own first frame on. An error that we worded gives nothing."""
    if isinstance(error, PluginError) and error.__cause__ is not None:
        error = error.__cause__
    if isinstance(error, TenterhookError):
        return ""
    start = error.__traceback__
    while start and start.tb_frame.f_globals.get("__name__", "").startswith(("tenterhook.", "importlib")):
        start = start.tb_next
    return "".join(traceback.format_exception(type(error), error, start))


def describe_for_model(error: BaseException) -> str:
    """Describe an exception without its message or place, which may hold a secret, unless we worded it."""
    if isinstance(error, PluginError) and error.__cause__ is not None:
        error = error.__cause__
    return str(error).rstrip(".") if isinstance(error, PluginError | StoreError) else type(error).__name__


def printable(text: str) -> str:
    """Spell out the characters with which `text` could move the cursor or disguise itself."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)

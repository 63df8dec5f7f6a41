"""Lets a replay ask the disk and git each question once, and not again for every call."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")
MAX_ANSWERS = 5000
_answers: ContextVar[dict[Hashable, Any] | None] = ContextVar("answers", default=None)


@contextmanager
def frozen_disk() -> Iterator[None]:
    """Take the disk and the environment as unchanging in this block, in which no tool may run."""
    token = _answers.set({})
    try:
        yield
    finally:
        _answers.reset(token)


def look_up(key: Hashable, find: Callable[[], _Answer]) -> _Answer:
    """Return `find()`. Inside `frozen_disk`, and only there, a key gets its earlier answer."""
    if (answers := _answers.get()) is None:
        return find()
    answer: _Answer = answers.pop(key) if key in answers else find()
    answers[key] = answer  # so the least recently used comes first
    if len(answers) > MAX_ANSWERS:
        del answers[next(iter(answers))]
    return answer


def disk_lookup(function: Callable[_Arguments, _Answer]) -> Callable[_Arguments, _Answer]:
    """Send a function's calls through `look_up`, with their arguments as the key."""

    @wraps(function)
    def remembering(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Answer:
        return look_up((function, args, *kwargs.items()), partial(function, *args, **kwargs))

    return remembering

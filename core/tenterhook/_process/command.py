"""`tenterhook hook`: answers one event of a coding client. Private.

Clients let the tool run when a hook crashes or garbles its reply, so every path here ends in an answer.
Nothing that could be broken, such as pluggy, is imported before `_worker`.
"""

import gc
import json
import re
import time
from functools import partial
from typing import NoReturn

from tenterhook._errors import describe, sentence
from tenterhook._model.events import PreToolUse
from tenterhook._model.text import printable
from tenterhook._process import complaints
from tenterhook._process.request import MAX_PAYLOAD_BYTES, Options, Request, UnknownShapeError
from tenterhook._process.supervisor import Supervisor, leave, read_stdin

_BLOCK = 2  # the one exit status that blocks in every client


def main(arguments: list[str]) -> NoReturn:
    gc.disable()  # until the plugins are loaded: imports leave nothing to collect
    raw = None
    try:
        options = Options(arguments)
        deadline = time.monotonic() + options.deadline
        raw = read_stdin(MAX_PAYLOAD_BYTES, deadline)
        request = _read(options, raw)
        if not request.events:
            leave(0)
        supervisor = Supervisor(deadline, options.lateness, partial(_answer_for_failure, request))
    except Exception as error:
        _refuse(raw, describe(error))
    try:
        from tenterhook._process.judge import work

        answer = work(request, supervisor)
    except BaseException as error:
        answer = _answer_for_failure(request, describe(error))
    supervisor.answer(answer)


def _read(options: Options, raw: bytes) -> Request:
    try:
        request = Request(options, raw)
    except UnknownShapeError as error:
        complaints.remember(options.host, str(error))
        raise
    if any(isinstance(event, PreToolUse) and not event.dry_run for event in request.events):
        complaints.forget(options.host)
    return request


def _explain(cause: str) -> str:
    return f"tenterhook failed: {sentence(cause)} The person can run `tenterhook doctor`."


def _answer_for_failure(request: Request, cause: str) -> bytes:
    return request.failure(cause)


def _refuse(raw: bytes | None, cause: str) -> NoReturn:
    """With no event to answer, block; unless it looks like a stop, where that means "go on working"."""
    message = printable(_explain(cause))
    if raw is None:
        try:
            raw = read_stdin(MAX_PAYLOAD_BYTES, time.monotonic() + 1)
        except OSError:
            raw = b""
    name = re.search(rb'(?i)"hook_?event_?name"\s*:\s*"(\w+)', raw)
    if name and re.search(rb"(?i)stop|afteragent|session", name[1]):
        leave(0, json.dumps({"systemMessage": message}).encode())
    leave(_BLOCK, stderr=f"{message}\n".encode())

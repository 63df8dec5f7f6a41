"""`tenterhook hook`: answers one event of a coding client. Private.

Clients let the tool run when a hook crashes or garbles its reply. So this process only reads the payload
and prints the answer, and imports nothing that can be broken. The plugins run in a child of it.
"""

import json
import os
import re
import sys
import time
from typing import NoReturn

from tenterhook._errors import describe
from tenterhook._events import PreToolUse
from tenterhook._text import printable
from tenterhook.hosts import _complaints
from tenterhook.hosts._request import MAX_PAYLOAD_BYTES, Options, Request, UnknownShapeError
from tenterhook.hosts._shared import Json, failed
from tenterhook.hosts._supervisor import Channel, Child, leave, read_stdin

_BLOCK = 2  # the one exit status that blocks in every client
_REMEDY = "The person can run `tenterhook doctor`."


def main(arguments: list[str]) -> NoReturn:
    if {"-h", "--help"} & set(arguments) or os.isatty(0):
        from tenterhook.cli.hook import hook

        hook(["--help"], prog_name="tenterhook hook")
    started, raw = time.monotonic(), None
    try:
        options = Options(arguments)
        deadline = started + options.deadline
        raw = read_stdin(MAX_PAYLOAD_BYTES, deadline)
        request = _read(options, raw)
        if not request.events:
            leave(0)
        child = Child(lambda channel: _work(request, channel, deadline))
        child.wait(deadline)
        leave(0, _why_silent(request, child) if child.answer is None else child.answer, child.chatter)
    except (Exception, KeyboardInterrupt) as error:
        _refuse(raw, f"{describe(error)}. {_REMEDY}")


def _read(options: Options, raw: bytes) -> Request:
    try:
        request = Request(options, raw)
    except UnknownShapeError as error:
        _complaints.remember(options.host, str(error))
        raise
    if any(isinstance(event, PreToolUse) and not event.dry_run for event in request.events):
        _complaints.forget(options.host)
    return request


def _work(request: Request, channel: Channel, deadline: float) -> NoReturn:
    worker = None
    try:
        from tenterhook.hosts._worker import Worker

        worker = Worker(request, channel.announce)
        with worker.deadline(deadline - time.monotonic()):
            answer = encode(worker.answer(), request)
    except BaseException as error:
        answer = _failure(request, describe(error))
    channel.answer(answer)
    if worker is None or worker.only_built_ins:
        leave(0)
    sys.exit(0)  # other people's plugins may have exit handlers, threads or unflushed files


def encode(reply: Json, request: Request) -> bytes:
    if not reply and request.options.host != "gemini":  # which would take stderr for the reply
        return b""
    # No lone surrogate, even as an escape, and no NaN: a strict parser would drop the verdict with them.
    return json.dumps(reply, ensure_ascii=False, allow_nan=False).encode(errors="replace")


def _failure(request: Request, cause: str) -> bytes:
    event = request.events[0]
    outcome = failed(event, f"tenterhook failed: {cause}. {_REMEDY}")
    return encode(request.dialect.reply(request.payload, event, outcome), request)


def _why_silent(request: Request, child: Child) -> bytes:
    if child.status is None:
        cause = request.options.lateness
    elif child.status < 0:
        cause = f"its process was killed by signal {-child.status}"
    else:
        cause = f"its process exited with status {child.status}"
    return _failure(request, f"{cause} while {child.activity}")


def _refuse(raw: bytes | None, cause: str) -> NoReturn:
    """With no event to answer, block; unless it looks like a stop, where that means "go on working"."""
    message = printable(f"tenterhook failed: {cause}")
    if raw is None:
        try:
            raw = read_stdin(MAX_PAYLOAD_BYTES, time.monotonic() + 1)
        except OSError:
            raw = b""
    name = re.search(rb'(?i)"hook_?event_?name"\s*:\s*"(\w+)', raw)
    if name and re.search(rb"(?i)stop|afteragent|session", name[1]):
        leave(0, json.dumps({"systemMessage": message}).encode())
    leave(_BLOCK, stderr=f"{message}\n".encode())

"""The process in which plugins run. A relay starts it for one event, and it may stay for the session's next.

No plugin is imported before the relay has a reply to fall back on, and that reply does not need pluggy.
"""

from __future__ import annotations

import _socket
import gc
import os
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from tenterhook._errors import describe
from tenterhook._events import PreToolUse, SessionStart
from tenterhook._process import complaints, handover
from tenterhook._process.link import Link, Reporter, Result, die_after, flush
from tenterhook._process.request import Options, Request, UnknownShapeError

if TYPE_CHECKING:
    from tenterhook._hooks import Hooks
    from tenterhook._process.lease import Lease

SPOILT = (
    "Something prints whenever Python starts, such as a sitecustomize module or a .pth file, and that spoils "
    "the replies of `tenterhook hook`. Silence it, or run `tenterhook install` again."
)


def main() -> None:
    gc.disable()  # until the plugins are loaded: imports leave nothing to collect
    python_printed = os.fstat(1).st_size > 0
    channel = _socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    Worker(Link(channel), python_printed).run()


class Worker:
    def __init__(self, link: Link, python_printed: bool) -> None:
        self._python_printed = python_printed
        self._reporter = Reporter(link)
        self._hooks: Hooks | None = None
        self._lease: Lease | None = None
        os.environb.clear()
        os.environb.update(link.environment)  # with the PYTHONPATH that a plugin's children expect
        if link.address is not None:
            from tenterhook._process.lease import Lease

            self._lease = Lease(link.address, link.environment)

    def run(self) -> None:
        reporter = self._reporter
        try:
            while self._serve(reporter.link) and self._lease is not None:
                reporter.link.close()
                if (link := self._lease.next_call()) is None:
                    break
                reporter.link = link
        finally:
            die_after(0)
            if self._lease is not None:
                self._lease.end()
            if self._hooks is not None:
                self._tear_down(self._hooks)
            reporter.link.stay_open_until_exit()

    def _tear_down(self, hooks: Hooks) -> None:
        from tenterhook._hooks import engine_of

        self._reporter.starting("the plugins ran teardown")
        hooks.close(notify=print)
        if all(impl.built_in for impl in engine_of(hooks).registry.impls):
            flush()
            os._exit(0)  # they leave nothing for the interpreter's slow shutdown to do

    def _serve(self, link: Link) -> bool:
        """Answer a relay, unless we are stale. Returns whether we can take another event."""
        with suppress(OSError):
            os.chdir(link.directory)
        lease = self._lease if self._hooks is not None else None  # which we have held since an earlier event
        if lease is not None and not lease.adopt(link.environment):
            return _decline(link, lease)
        answer: Result = (0, b"")
        stays = lease is not None
        try:
            request = _read(link)
        except Exception as error:
            answer = describe(error)
        else:
            if request.events:
                if lease is not None and not lease.covers(request):
                    return _decline(link, lease)
                answer, stays = self._take(request, link)
        if lease is not None and not stays:
            lease.end()
        link.answer(answer, stays)
        return stays

    def _take(self, request: Request, link: Link) -> tuple[Result, bool]:
        """The answer, and whether we stay."""
        self._reporter.begin(request)
        try:
            answer = self._judge(request, link)
        except BaseException as error:
            self._reporter.failed(error)
            cause = describe(error)
            return (cause if self._is_spoilt(link) else (0, request.failure(cause))), False
        return answer, self._lease is not None and self._lease.keep(request)

    def _judge(self, request: Request, link: Link) -> Result:
        from tenterhook._process import claims, judge

        hooks = self._hooks or self._load(request)
        with claims.claim(request, hooks, waited=self._reporter.extend_deadline) as claim:
            if claim.verdict is not None:
                reply, refusal = claim.verdict
                claim.share(claim.verdict)
            else:
                answer = judge.answer(request, hooks)
                self._reporter.starting("writing the reply")
                reply, refusal = answer.reply, answer.refusal
                claim.share(verdict := (answer.repeat, refusal))
                claims.pass_on(request, hooks, answer.answer, verdict)
        if self._is_spoilt(link):
            # A refusal can go by exit status instead. A redaction cannot, so its call must not run.
            is_call = isinstance(request.events[0], PreToolUse)
            if refusal or (is_call and hooks.implements("rewrite_output")):
                return handover.BLOCK, f"{refusal or ''}\n\n{SPOILT}\n".lstrip().encode(errors="replace")
        return 0, reply

    def _load(self, request: Request) -> Hooks:
        from tenterhook._process import judge

        event = request.events[0]
        self._reporter.starting("loading the plugins")
        with self._lease.inputs.loading() if self._lease else nullcontext():
            thorough = isinstance(event, SessionStart)
            self._hooks = judge.load(
                request.options, event.project_dir, thorough=thorough, watcher=self._reporter
            )
        if self._reporter.has_heard_failure:
            self._lease = None  # the cause may pass, so the next event tries again
        gc.freeze()
        gc.enable()
        return self._hooks

    def _is_spoilt(self, link: Link) -> bool:
        """Whether the relay's Python has printed to the client what ours printed to us."""
        return self._python_printed and link.ran_site


def _decline(link: Link, lease: Lease) -> bool:
    """Having had no fallback from us, the relay starts a new worker."""
    lease.end()
    link.close()
    return False


def _read(link: Link) -> Request:
    options = Options(link.arguments)
    try:
        request = Request(options, link.payload)
    except UnknownShapeError as error:
        complaints.remember(options.host, str(error))
        raise
    if any(isinstance(event, PreToolUse) and not event.dry_run for event in request.events):
        complaints.forget(options.host)
    return request

"""Runs the plugins for one session. A relay starts this process, and later relays bring it their events.

No plugin is imported, and none sees an event, before the relay has a reply to fall back on.
"""

import faulthandler
import fcntl
import gc
import os
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from typing import NamedTuple

from tenterhook._engine.engine import Watcher
from tenterhook._errors import describe
from tenterhook._events import PreToolUse, ResultEvent, SessionEnd, SessionStart, StopEvent, ToolEvent
from tenterhook._hooks import Hooks, engine_of
from tenterhook._process import handover, judge
from tenterhook._process.request import PLACEHOLDER, Reply, Request, UnreadablePayloadError, parse_options
from tenterhook._process.workers import Listener, WatchedFiles, WorkerInfo

IDLE_SECONDS = 30 * 60
_CHECK_SECONDS = 1.0
_SPARE_SECONDS = 10  # for `teardown`, and past a deadline that no relay is left to keep
_MAX_LOGGED_FRAMES = 30
_SHELL_VARIABLES = ("PWD", "OLDPWD", "SHLVL", "BASH_ENV", "_")
_NOISY_START = (
    "Something prints whenever Python starts, such as a sitecustomize module or a .pth file, and that spoils "
    "the replies of `tenterhook hook`. Silence it, or run `tenterhook install` again."
)


def main() -> None:
    startup_wrote_to_stdout = os.fstat(1).st_size > 0
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _Worker(_RelayConnection(channel), startup_wrote_to_stdout).run()


class _Job(NamedTuple):
    """What a relay sends."""

    arguments: list[str]
    payload: bytes
    seconds: float
    spare_seconds: float
    """By how much a hook about a tool or at a stop may extend `seconds`."""
    environment: dict[bytes, bytes]
    directory: str
    address: str | None
    """Where later events will look for us, if we may stay."""
    is_overflow: bool
    """Whether we were started for this event alone, because the session's worker was busy."""
    ran_site: bool
    """Whether the relay's Python has run `sitecustomize` and `.pth` files, as ours has."""


class _RelayConnection:
    """Receives a relay's job, and from then on prints to that relay. Raises EOFError if it brings none."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        _, descriptors, _, _ = socket.recv_fds(channel, 1, 2)
        if not descriptors:
            raise EOFError
        printed, self._lifeline = descriptors
        os.set_inheritable(self._lifeline, False)
        for stream in (1, 2):
            os.dup2(printed, stream)
        os.close(printed)
        self.job = _Job(**handover.receive(channel))
        self._deadline = time.monotonic() + self.job.seconds
        self._spare_seconds = 0.0
        _die_after(self.job.seconds)

    def begin(self, request: Request, fallback: Reply) -> None:
        """Leave the reply to use should we die or be late. From here on we die with the relay."""
        options = request.options
        lateness = (
            f"no answer within the deadline of {options.deadline:g} s "
            f"(`tenterhook install {options.host} --deadline SECONDS` changes it)"
        )
        self.send("fallback", (tuple(fallback), PLACEHOLDER.encode(), lateness))
        extendable = ToolEvent if options.long_timeout else ResultEvent
        if isinstance(request.events[0], extendable | StopEvent):
            self._spare_seconds = self.job.spare_seconds
        with suppress(OSError):  # this is fatal on Linux; elsewhere, `_die_after` has to do
            fcntl.fcntl(self._lifeline, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(self._lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def extend_deadline(self, seconds: float) -> None:
        if (granted := float(min(seconds, self._spare_seconds))) > 0:
            self._spare_seconds -= granted
            self._deadline += granted
            _die_after(max(self._deadline - time.monotonic(), 0))
            self.send("extension", granted)

    def answer(self, reply: Reply | str, *, stays: bool) -> None:
        """Send the reply, or the cause for which the relay must refuse the event itself."""
        self._spare_seconds = 0.0
        with suppress(OSError):
            fcntl.fcntl(self._lifeline, fcntl.F_SETFL, 0)
        _flush()
        self.send("answer", (reply if isinstance(reply, str) else tuple(reply), stays))

    def send(self, kind: str, value: object = None) -> None:
        with suppress(OSError):  # the relay is gone
            handover.send(self._channel, (kind, value))

    def close(self) -> None:
        if self._channel.fileno() >= 0:
            self._channel.close()
            os.close(self._lifeline)

    def stay_open_until_exit(self) -> None:
        """Have the relay wait for exit handlers, and for plugins' files to be flushed."""
        self._channel.detach()


class _Worker(Watcher):
    """Answers one relay after another, and tells each what the plugins are doing."""

    def __init__(self, relay: _RelayConnection, startup_wrote_to_stdout: bool) -> None:
        self._relay = relay
        self._startup_wrote_to_stdout = startup_wrote_to_stdout
        self._pid = os.getpid()
        self._activity = "starting"
        self._environment = self._first_environment = relay.job.environment
        self._event_variables = set(map(os.fsencode, _SHELL_VARIABLES))  # whose change replaces no worker
        self._files = WatchedFiles()
        self._hooks: Hooks | None = None
        self._loaded_for: object = None
        self._verdicts = judge.RecentVerdicts()
        self._listener: Listener | None = None
        self._client_pid = 0
        self._entries: set[tuple[str, str]] = set()
        self._only_repeats = relay.job.is_overflow
        """Whether it will judge no further event, and stays only for a second entry's copy."""
        self._has_seen_start = False
        self._is_told_to_end = False
        os.environb.clear()
        os.environb.update(self._environment)  # with the PYTHONPATH that a plugin's children expect
        os.register_at_fork(after_in_child=lambda: self._relay.close())
        faulthandler.enable(2)
        faulthandler.register(signal.SIGUSR2, 2, chain=True)

    def run(self) -> None:
        try:
            while (reply := self._serve()) is not None:
                if self._listener is None:
                    self._relay.answer(reply, stays=False)
                    return
                if not self._answer_and_wait(reply, self._listener):
                    return
            # Having had no fallback from us, the relay starts a new worker.
            self._stop_listening()
            self._relay.close()
        finally:
            _die_after(0)
            self._stop_listening()
            self._tear_down()
            self._relay.stay_open_until_exit()

    # One event

    def _serve(self) -> Reply | str | None:
        """Return the reply, or why the event is unreadable, or None if a new worker must take it."""
        job = self._relay.job
        with suppress(OSError):
            os.chdir(job.directory)
        if self._hooks is not None and self._files.have_changed():
            return None
        self._adopt(job.environment)
        try:
            options = parse_options(job.arguments)
            request = Request(options, job.payload)
        except UnreadablePayloadError as error:
            _log(f"reading a payload for {options.host}", error)
            return describe(error)
        except Exception as error:
            return describe(error)
        if not request.events:
            return Reply()

        event = request.events[0]
        loading = (event.project_dir, options.config, options.enable, options.disable)
        if self._hooks is not None and loading != self._loaded_for:
            return None
        self._loaded_for = loading
        self._client_pid = options.client_pid or self._client_pid
        self._entries.add((options.host, options.entry))
        # This comes first, since a client may give each entry variables of its own.
        if (repeated := self._verdicts.repeat(request)) is not None:
            return self._make_readable(request, repeated)
        if self._hooks is not None and self._must_reload(request):
            return None
        return self._judge(request)

    def _adopt(self, environment: dict[bytes, bytes]) -> None:
        """Take on an event's environment, and keep what plugins have set."""
        for name in _differences(environment, self._environment):
            if name in environment:
                os.environb[name] = environment[name]
            else:
                os.environb.pop(name, None)
        self._environment = environment

    def _must_reload(self, request: Request) -> bool:
        changed = _differences(self._environment, self._first_environment) - self._event_variables
        # A first start may come just after the prompt, whose verdict a second entry still needs.
        is_restart = self._has_seen_start and isinstance(request.events[0], SessionStart)
        return bool(changed) or self._only_repeats or is_restart

    def _judge(self, request: Request) -> Reply:
        fallback = self._failure(request, PLACEHOLDER) if self._is_noisy() else request.fallback
        self._relay.begin(request, fallback)
        try:
            verdict = judge.answer(request, self._hooks or self._load(request))
            self.starting("writing the reply")
            self._verdicts.remember(request, verdict)
        except BaseException as error:
            self.failed(error)
            self._stop_listening()
            return self._failure(request, describe(error))

        event = request.events[0]
        is_last = isinstance(event, SessionEnd)
        self._only_repeats |= is_last
        self._has_seen_start |= isinstance(event, SessionStart)
        if event.dry_run or (is_last and len(self._entries) == 1):
            self._stop_listening()
        elif self._listener is None:
            self._listen(request)
        return self._make_readable(request, verdict)

    def _load(self, request: Request) -> Hooks:
        self.starting("loading the plugins")
        self._event_variables.update(map(os.fsencode, request.client.event_variables))
        with self._files.loading():
            self._hooks, looked_for = judge.load(request.options, request.events[0].project_dir, self)
        self._files.watch_existence(looked_for)
        gc.freeze()  # or each full collection would go through all that was imported
        gc.enable()
        self._relay.send("loaded")
        return self._hooks

    def _failure(self, request: Request, cause: str) -> Reply:
        return self._make_readable(request, judge.failure(request, cause))

    def _make_readable(self, request: Request, verdict: judge.Judgement) -> Reply:
        """Refuse by exit status if the client cannot read stdout."""
        if not self._is_noisy() or verdict.reply.status != 0:
            return verdict.reply
        # No output can be masked that way, so a call whose output might need it must not run.
        may_mask = self._hooks is not None and self._hooks.implements("rewrite_output")
        if verdict.refusal or (may_mask and isinstance(request.events[0], PreToolUse)):
            text = f"{verdict.refusal or ''}\n\n{_NOISY_START}\n".lstrip()
            return Reply(handover.BLOCK, b"", text.encode(errors="replace"))
        return verdict.reply

    def _is_noisy(self) -> bool:
        """Say whether the relay's Python has printed to the client what ours printed as it started."""
        return self._startup_wrote_to_stdout and self._relay.job.ran_site

    # Between events

    def _listen(self, request: Request) -> None:
        """Open the session's socket, if that can be done."""
        event, address = request.events[0], self._relay.job.address
        if address is None:
            return
        info = WorkerInfo(
            self._pid, self._client_pid, event.host, event.session_id, event.project_dir, time.time()
        )
        with suppress(OSError):
            self._listener = Listener(address, info)
            os.setpgid(0, 0)  # a client may end the group of the command that started us

    def _stop_listening(self) -> None:
        if self._listener is not None:
            self._listener.close()
            self._listener = None

    def _answer_and_wait(self, reply: Reply | str, listener: Listener) -> bool:
        """Send the reply, and wait for the next relay. Return False when it is time to end."""

        def end_soon(*_: object) -> None:
            self._is_told_to_end = True

        # We count as idle from the answer on. During an event, SIGTERM ends us at once.
        usual_handler = signal.signal(signal.SIGTERM, end_soon) or signal.SIG_DFL
        try:
            self._relay.answer(reply, stays=True)
            self._relay.close()
            return self._accept_relay(listener)
        finally:
            signal.signal(signal.SIGTERM, usual_handler)

    def _accept_relay(self, listener: Listener) -> bool:
        end = time.monotonic() + self._idle_seconds()
        while time.monotonic() < end and not self._is_told_to_end:
            self._verdicts.forget_old()
            _die_after(_CHECK_SECONDS)  # should a plugin's thread bring the interpreter to a halt
            if (channel := listener.accept(_CHECK_SECONDS)) is not None:
                with suppress(OSError, EOFError):  # it only wanted to know that we are here
                    if not self._is_told_to_end:
                        handover.send(channel, self._pid)  # so that it knows whom to kill
                        self._relay = _RelayConnection(channel)
                        return True
                channel.close()
            elif self._files.have_changed() or not listener.is_in_place() or _has_exited(self._client_pid):
                break
        return False

    def _idle_seconds(self) -> float:
        # Without the client's pid, nothing would tell us that it has gone.
        return IDLE_SECONDS if self._client_pid and not self._only_repeats else handover.REMEMBER_SECONDS

    def _tear_down(self) -> None:
        if self._hooks is None:
            return
        self.starting("the plugins ran teardown")
        self._hooks.close(notify=print)
        if all(impl.built_in for impl in engine_of(self._hooks).registry.impls):
            _flush()
            os._exit(0)  # they leave nothing for the interpreter's slow shutdown to do
        # Let the plugins be collected, so that the files that they left open are flushed.
        self._hooks = None
        gc.unfreeze()

    # What the engine tells its watcher

    def starting(self, activity: str) -> None:
        self._exit_if_forked(0)
        self._activity = activity
        self._relay.send("activity", activity)

    def failed(self, error: BaseException) -> None:
        status = error.code if isinstance(error, SystemExit) else 1
        if not isinstance(status, int):
            status = 0 if status is None else 1
        self._exit_if_forked(status)
        if self._hooks is None:  # a plugin cannot load. The cause may pass, so the next event tries again.
            self._only_repeats = True
        _log(self._activity, error)

    def extend_deadline(self, seconds: float) -> None:
        self._relay.extend_deadline(seconds)

    def _exit_if_forked(self, status: int) -> None:
        """End a plugin's child that has come back from its hook, or it would judge the event as well."""
        if os.getpid() != self._pid:
            _flush()
            os._exit(status)


def _log(activity: str, error: BaseException) -> None:
    """Log the types and places of an error and its causes. Messages and source may hold secrets."""
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    lines = []
    for each in chain:
        lines.append("Traceback (most recent call last):" if each is error else "which followed:")
        for frame, number in list(traceback.walk_tb(each.__traceback__))[-_MAX_LOGGED_FRAMES:]:
            lines.append(f'  File "{frame.f_code.co_filename}", line {number}, in {frame.f_code.co_name}')
        lines.append(type(each).__name__)
    handover.log(f"{type(error).__name__} while {activity}", lines)


def _differences(one: dict[bytes, bytes], other: dict[bytes, bytes]) -> set[bytes]:
    return {name for name, _ in one.items() ^ other.items()}


def _die_after(seconds: float) -> None:
    """Have the kernel end us a little after that time, wherever we hang, should no relay be left to."""
    signal.setitimer(signal.ITIMER_REAL, seconds + _SPARE_SECONDS)


def _has_exited(pid: int) -> bool:
    try:
        if pid:
            os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return True
    except PermissionError:  # it runs as somebody else
        pass
    return False


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # a plugin may have closed or replaced it
            stream.flush()

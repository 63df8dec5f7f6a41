"""A stand-in for the child process, for tests that need many events."""

from tenterhook import TenterhookError
from tenterhook_plugins.checkpoints.recorder import Recorder


class InProcess:
    """Runs the recorder in this process, and finishes its backlog after each request."""

    finishes_backlog = True

    def __init__(self):
        self.recorder, self.messages = Recorder(), {}

    def call(self, method, caller, *arguments, wait=True):
        result, failure, messages = self.recorder.answer(method, caller, *arguments)
        self.messages.setdefault(caller.session, []).extend(messages)
        while self.finishes_backlog and self.recorder.work():
            pass
        if failure and wait:
            raise TenterhookError(failure)
        return result

    def close(self, timeout=0):
        pass

"""Runs the real Copilot CLI, offline. It is installed in .tools/copilot."""

import json
import time
from contextlib import suppress

import pexpect

from tests.integration.clients import drivers
from tests.integration.clients.chat_model import ChatModel, tool_results

PROGRAM = drivers.BIN.parents[2] / "copilot/node_modules/.bin/copilot"
QUESTION = rb'(?s)"command": "([^"]*)".*?Do you want to allow this tool call'


class Copilot(drivers.Client):
    host, program = "copilot", str(PROGRAM)
    model_name = "mock"
    _resume = ("--continue",)
    _model = ChatModel
    _results = staticmethod(tool_results)

    def __init__(self, home, project):
        super().__init__(home, project)
        # It unpacks 200 MB there on its first start, which every test can share.
        self.environment["XDG_CACHE_HOME"] = str(PROGRAM.parents[2] / "cache")

    def trust(self):
        (self.home / ".copilot").mkdir(exist_ok=True)
        (self.home / ".copilot/config.json").write_text(json.dumps({"trustedFolders": [str(self.project)]}))

    def answering(self, replies, answer, until, prompt="go", *arguments):
        """A conversation in a terminal, where the person answers each hook's question, up to `until()`.

        Returns the `Run`, and the commands that were asked about.
        """
        self.trust()
        model, asked, limit = self._model(replies), [], time.monotonic() + drivers.TIME_LIMIT / 3
        with model.serve() as url:
            environment = self._environment(url, {**self._launch(url, "go", False, ())[1], "TERM": "xterm"})
            arguments = ["-i", prompt, "--allow-all-tools", "--screen-reader", *arguments]
            with pexpect.spawn(self.program, arguments, cwd=self.project, env=environment) as child:
                while not until() and time.monotonic() < limit:
                    with suppress(pexpect.TIMEOUT):
                        child.expect(QUESTION, timeout=0.2)
                        asked.append(child.match[1].decode())
                        self._answer(child, model, answer)
        assert until(), child.before[-3000:]
        results = tool_results(model.requests[-1]) if model.requests else []
        return drivers.Run(model.requests, results, "", 0), asked

    def _answer(self, child, model, answer):
        requests = len(model.requests)
        child.expect(pexpect.TIMEOUT, timeout=1)  # it ignores a key that comes as the dialog opens
        child.send("\r" if answer else "\x1b")
        for _ in range(100):
            child.expect([r"(?s).+", pexpect.TIMEOUT], timeout=0.2)  # the dialog may be drawn again
            if len(model.requests) > requests:
                return
            time.sleep(0.1)

    def bash(self, command, **more):
        return {"tool": "bash", "input": {"command": command, "description": "A step", **more}}

    def write(self, path, content):
        return {"tool": "create", "input": {"path": str(self.project / path), "file_text": content}}

    def edit(self, path, old, new):
        return [{"tool": "edit", "input": {"path": str(self.project / path), "old_str": old, "new_str": new}}]

    def subagents(self, *tasks):
        return [[self.subagent(task) for task in tasks]]

    def subagent(self, task):
        """The reply that starts a subagent. Its model gives the replies that follow."""
        details = {"agent_type": "general-purpose", "name": "helper", "description": "A task", "mode": "sync"}
        return {"tool": "task", "input": {**details, "prompt": task}}

    def _launch(self, url, prompt, approve, arguments):
        variables = {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_MODEL": self.model_name,
            "COPILOT_AUTO_UPDATE": "false",
        }
        if approve:
            variables["COPILOT_ALLOW_ALL"] = "true"  # which also trusts the folder
        return ["-p", prompt, *(["--allow-all"] if approve else []), *arguments], variables

    def _open_terminal(self, prompt, headless):
        return ["-i", prompt]

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tenterhook.testing.conformance import SCENARIOS, Run, check

GAPS = {
    "Rewrite a call": "by retry",
    "Tell a failure from a result": "no",
    "End the turn": "blocks",
    "See a command's exit code": "no",
    "See the session end": "no",
    "Add context to a subagent": "no",
    "Send a subagent back to work": "no",
    "See a compaction coming": "no",
    "See a notification": "no",
    "Rewrite a prompt": "rejects",
    "End a run before a model call": "no",
    "Rewrite an answer": "no",
    "Count a model call's tokens": "no",
    "Ask the person, showing the final call": "refused",
    "Refuse on a no": "refused",
}


class Toy:
    """The agent itself. Its model is a list of replies."""

    name = "toy"

    def bash(self, command):
        return {"tool": "shell", "input": {"command": command}}

    def run(self, replies, prompt="Go.", answer=False):
        subprocess.run(
            [sys.executable, "-m", "tenterhook", "install", "toy"], check=True, capture_output=True
        )
        self.told, self.shown, results, requests = [], [], [], 0
        self.fire("SessionStart")
        if rejection := self.fire("UserPromptSubmit", prompt=prompt).get("reason"):
            return Run(0, "", [], rejection, [])
        self.told.append(prompt)
        replies, sent_back = iter(replies), False
        while True:
            reply, requests = next(replies, "Done."), requests + 1
            if not isinstance(reply, str):
                results.append(self.call(reply))
            elif feedback := self.fire("Stop", last_assistant_message=reply, stop_hook_active=sent_back).get(
                "reason"
            ):
                self.told.append(feedback)
                sent_back = True
            else:
                return Run(
                    requests, "\n".join(self.told + results), results, "\n".join([*self.shown, reply]), []
                )

    def call(self, reply):
        call = {"tool_name": reply["tool"], "tool_input": reply["input"]}
        before = self.fire("PreToolUse", **call)
        if before.get("permissionDecision") == "deny":
            return before["permissionDecisionReason"]
        output = subprocess.run(reply["input"]["command"], shell=True, capture_output=True, text=True).stdout
        after = self.fire("PostToolUse", **call, tool_response=output)
        return after.get("updatedToolOutput", output) + after.get("reason", "")

    def fire(self, event, **fields):
        [group] = json.loads((Path.home() / ".toy/hooks.json").read_text())["hooks"][event]
        payload = json.dumps(
            {"hook_event_name": event, "session_id": "one", "cwd": str(Path.cwd()), **fields}
        )
        done = subprocess.run(
            group["hooks"][0]["command"],
            shell=True,
            input=payload,
            capture_output=True,
            text=True,
            check=True,
        )
        reply = json.loads(done.stdout or "{}")
        reply |= reply.get("hookSpecificOutput", {})
        self.told.append(reply.get("additionalContext", ""))
        self.shown.append(reply.get("systemMessage", ""))
        return reply


@pytest.mark.parametrize("row", SCENARIOS)
def test_conformance(row):
    assert check(row, Toy()) == GAPS.get(row, "yes")

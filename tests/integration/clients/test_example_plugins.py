"""The example plugins, unchanged, in the real clients."""

import runpy
import time
from pathlib import Path

import pytest

from tests.support.plugins import user_config

EXAMPLES = Path(__file__).parents[3] / "examples"
mock_chat = runpy.run_path(EXAMPLES / "tenterhook-chat-approvals/tests/mock_chat.py")["mock_chat"]


@pytest.mark.parametrize("client", ["claude-code", "codex"], indirect=True)
def test_edits_are_checked_and_a_slow_chat_answers_questions(client):
    def approves(question):
        time.sleep(17 if "yes" in question["reason"] else 0)  # past the deadline and its margin
        return "yes" in question["reason"]

    (client.project / "old.py").write_text("run()\n")
    client.install("--deadline", "6")
    with mock_chat(approves) as webhook:
        config = f"""
            load = {[str(path) for path in EXAMPLES.glob("tenterhook-[ce]*/*.py")]}
            plugins.permissions.ask = ["touch *"]
            plugins.tenterhook_chat_approvals.webhook = "{webhook}"
        """
        user_config(client.home, config)
        edits = [*client.edit("old.py", "run()", "breakpoint()"), client.write("new.py", "walk()\n")]
        run = client.run([*edits, client.bash("touch yes"), client.bash("touch no"), "Done."])
    assert "Take breakpoint() out of" in run.received and "on-call refused this in chat" in run.received
    assert (client.project / "old.py").read_text() == "run()\n"
    assert {path.name for path in client.project.glob("[!.]*")} == {"old.py", "new.py", "yes"}

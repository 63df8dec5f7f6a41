"""One step of a service's worker: python -m tests.integration.strands.app FOLDER STORE PROMPT_AS_JSON"""

import json
import sys

from strands.session import SnapshotSessionManager
from strands.storage import LocalFileStorage

from tenterhook import Hooks
from tenterhook.adapters.strands import plugin
from tenterhook.testing import ScriptedModel
from tests.integration.strands.support import TOOLS, Policy, agent_for, answers, bash, pretend_shell


def step(folder, store, prompt):
    ran, policy = [], Policy()
    result = agent_for(
        ScriptedModel([bash("push")] if isinstance(prompt, str) else [], strict=False),
        pretend_shell(ran),
        plugins=[plugin(Hooks([policy], store=store or None), tools=TOOLS)],
        session_manager=SnapshotSessionManager("one", storage=LocalFileStorage(folder)),
    )(prompt)
    shown = [each.reason["args"]["cmd"] for each in result.interrupts or ()]
    judged = [event.tool_input["command"] for event in policy.judged]
    return {"shown": shown, "ran": ran, "judged": judged, "yes": shown and answers(result, True)}


if __name__ == "__main__":
    print(json.dumps(step(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))))

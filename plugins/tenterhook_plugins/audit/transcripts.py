"""The tool calls in a Claude Code transcript, as the audit records that they would have left.

A call's decision is that of the client's hooks at the time. The client's own permission rules don't count,
since plugins don't replace them.
"""

import json
import re
from datetime import datetime
from typing import Any

Json = dict[str, Any]

_MOST_OPEN = 200  # calls that wait for their result
_HOOK_BLOCK = re.compile(r"PreToolUse:\S+ hook (?:blocking )?error: ")


class Transcript:
    def __init__(self) -> None:
        self._open: dict[str, Json] = {}
        self._project_dir, self._mode = "", "default"

    def read(self, entry: Json) -> list[Json]:
        """The calls that this line of the transcript settles."""
        self._project_dir = self._project_dir or str(entry.get("cwd", ""))
        self._mode = str(entry.get("permissionMode", self._mode))
        if entry["type"] == "attachment":
            self._note_hook(entry["attachment"])
        content = entry["message"]["content"] if entry["type"] in ("assistant", "user") else None
        settled = []
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_use":
                self._open[block["id"]] = self._record(entry, block)
            elif block["type"] == "tool_result" and (call := self._open.pop(block["tool_use_id"], None)):
                error = str(block.get("content")) if block.get("is_error") else ""
                if blocked := _HOOK_BLOCK.match(error):
                    call.update(decision="block", reason=error[blocked.end() :])
                if not error.startswith("<tool_use_error>"):  # the client refused it before any hook
                    settled.append(call)
        while len(self._open) > _MOST_OPEN:
            settled.append(self._open.pop(next(iter(self._open))))
        return settled

    def unanswered(self) -> list[Json]:
        return list(self._open.values())

    def _record(self, entry: Json, block: Json) -> Json:
        moment = datetime.fromisoformat(entry.get("timestamp", "1970-01-02"))
        moment.astimezone()  # raises for one that could not be shown
        return {
            "time": moment.isoformat(),
            "event": "PreToolUse",
            "session_id": str(entry.get("sessionId", "")),
            "agent_id": str(entry.get("agentId") or "") or None,
            "host": "claude-code",
            "cwd": str(entry.get("cwd", self._project_dir)),
            "project_dir": self._project_dir,
            "permission_mode": self._mode,
            "tool_name": str(block["name"]),
            "tool_use_id": str(block["id"]),
            "original_input": {**block["input"]},
            "tool_input": block["input"],
            "decision": "pass",
            "masked": [],
            "shortened": [],
        }

    def _note_hook(self, attachment: Json) -> None:
        call = self._open.get(attachment.get("toolUseID", ""))
        if call is None or attachment.get("hookEvent") != "PreToolUse":
            return
        try:
            reply = json.loads(attachment["stdout"])["hookSpecificOutput"]
        except (ValueError, LookupError, TypeError):  # a hook may print anything
            return
        if isinstance(reply.get("updatedInput"), dict):
            call["tool_input"] = reply["updatedInput"]
        if reply.get("permissionDecision") in ("allow", "ask") and call["decision"] != "ask":
            call["decision"] = reply["permissionDecision"]

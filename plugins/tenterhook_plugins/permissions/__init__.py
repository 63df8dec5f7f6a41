"""A gate against a well-meaning agent's accidents. It is no sandbox.

`rules` names what is stopped. `bash` and `file_tools` turn a call into findings: through `commands` and
`code` for what is run, `effects` and `transfers` for which paths are touched, and `files` for whether that
matters. `verdict` words them.
"""

from tenterhook import PreToolUse, hookimpl

from .rules import Finding, levels


class Permissions:
    """Blocks catastrophic commands; asks about destructive ones, secrets, and writes outside the workspace.

    Args:
        rules: "block", "ask" or "pass" by rule id, in place of the default.
        deny: Command patterns, such as "terraform apply *", to block.
        ask: Command patterns to ask about.
        allow: Command patterns that need no question.
        workspaces: More folders that count as the workspace.
        secrets: More secret paths or file names; wildcards work.
        wrappers: More programs that run the rest of their arguments, such as "doppler run".
    """

    def __init__(
        self,
        rules: dict[str, str] | None = None,
        deny: list[str] | None = None,
        ask: list[str] | None = None,
        allow: list[str] | None = None,
        workspaces: list[str] | None = None,
        secrets: list[str] | None = None,
        wrappers: list[str] | None = None,
    ) -> None:
        self._levels = levels(rules or {})
        self._workspaces = _entries("workspaces", workspaces)
        self._secrets = _entries("secrets", secrets)
        self._wrappers = _entries("wrappers", wrappers)
        self._patterns = None
        if deny or ask or allow:
            from .patterns import Patterns

            self._patterns = Patterns(_entries("deny", deny), _entries("ask", ask), _entries("allow", allow))

    @hookimpl(tool="Bash|Write|Edit|MultiEdit|NotebookEdit|Read|Grep")
    def pre_tool_use(self, event: PreToolUse) -> str | None:
        findings = self._findings(event)
        if not findings:
            return None
        from .verdict import Verdict

        verdict = Verdict(findings, self._levels)
        if verdict.level != "pass" and event.dry_run and event.host == "check":
            event.notify(verdict.how_to_change())
        if verdict.level == "ask":
            event.ask(verdict.reason())
        return verdict.reason() if verdict.level == "block" else None

    def _findings(self, event: PreToolUse) -> list[Finding]:
        # Imported late: a coding client starts a process for every event, and most are not shell calls.
        from .workspace import Workspace

        workspace = Workspace(event, self._workspaces, self._secrets)
        if event.tool_name == "Bash":
            from .bash import judge_script

            return judge_script(event.tool_input.get("command"), workspace, self._patterns, self._wrappers)
        from .file_tools import judge_file_tool

        return judge_file_tool(event.tool_name, event.tool_input, workspace)


def _entries(setting: str, entries: list[str] | None) -> list[str]:
    if isinstance(entries, str):
        raise ValueError(f"{setting} must be a list, as in [{entries!r}]")
    if not all(entry.strip() for entry in entries or ()):
        raise ValueError(f"{setting} has an empty entry")
    return [entry.strip() for entry in entries or ()]

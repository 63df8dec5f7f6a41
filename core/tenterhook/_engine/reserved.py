"""The names that the first release took. Never add to these.

A plugin may already use any other name, for a method, a hookspec, a command or itself. So whatever we add
later gives way to a plugin's use of the same name.
"""

DEFAULT_PLUGINS = ("context", "large_output", "log", "permissions", "summary")
PLUGINS = (*DEFAULT_PLUGINS, "audit", "command_hooks", "mcp", "redact")
COMMANDS = (
    "chat",
    "check",
    "demo",
    "doctor",
    "hook",
    "init",
    "install",
    "new",
    "plugins",
    "run",
    "trust",
    "uninstall",
)
HOOKS = (
    "agent_tools",
    "cli_commands",
    "observe",
    "permission_request",
    "post_tool_use",
    "post_tool_use_failure",
    "pre_tool_use",
    "rewrite_input",
    "rewrite_output",
    "secret_patterns",
    "session_end",
    "session_start",
    "stop",
    "user_prompt_submit",
)
# A plugin may have an ordinary method of one of these names.
ORDINARY_NAMES = ("observe", "secret_patterns", "stop")

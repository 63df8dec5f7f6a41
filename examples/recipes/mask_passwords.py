"""Masks passwords in what MCP tools return. The built-in `redact` covers every tool and more secrets."""

import re

from tenterhook import PostToolUse, PostToolUseFailure, hookimpl

PASSWORD = re.compile(r'(password"?\s*[:=]\s*"?)[^\s",]+', re.IGNORECASE)


@hookimpl(tool="mcp__.*")
def rewrite_output(event: PostToolUse | PostToolUseFailure) -> str:
    return PASSWORD.sub(r"\1***", event.output)

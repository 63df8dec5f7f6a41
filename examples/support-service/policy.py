"""A person approves each refund, and email addresses stay inside the service."""

import re

from tenterhook import PostModelCall, PostToolUse, PostToolUseFailure, PreToolUse, UserPromptSubmit, hookimpl

# The lookbehind starts a match only at the start of a word, so a long word takes linear time.
ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+")


@hookimpl(tool="refund")
def pre_tool_use(event: PreToolUse) -> None:
    event.ask(f"A refund on behalf of {event.metadata['tenant']} needs approval.")


@hookimpl
def rewrite_prompt(event: UserPromptSubmit) -> str:
    return ADDRESS.sub("[address]", event.prompt)


@hookimpl
def rewrite_output(event: PostToolUse | PostToolUseFailure) -> str:
    return ADDRESS.sub("[address]", event.output)


@hookimpl
def rewrite_answer(event: PostModelCall) -> str:
    return ADDRESS.sub("[address]", event.text)


@hookimpl(optionalhook=True)
def secret_patterns() -> list[str]:
    """For `audit`, which declares this hook."""
    return [ADDRESS.pattern]

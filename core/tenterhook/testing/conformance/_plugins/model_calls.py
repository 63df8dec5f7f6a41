"""Hooks around the model. A host works differently while these are loaded, so few scenarios load them."""

from tenterhook import PostModelCall, PreModelCall, UserPromptSubmit, hookimpl


@hookimpl
def rewrite_prompt(event: UserPromptSubmit) -> str:
    return event.prompt.replace("ada@example.com", "[address]")


@hookimpl
def pre_model_call(event: PreModelCall) -> str | None:
    with event.state() as state:
        return "the budget is spent" if state.get("spent") else None


@hookimpl
async def rewrite_answer(event: PostModelCall) -> str:
    if "CRASH" in event.text:
        raise RuntimeError("the mask is broken")
    return event.text.replace("ada@example.com", "[address]")


@hookimpl
def post_model_call(event: PostModelCall) -> None:
    event.notify(f"{event.input_tokens} in, {event.output_tokens} out, by {event.model}")
    with event.state() as state:
        state["spent"] = "EXPENSIVE" in event.text

"""What goes to an OpenAI Agents model. The SDK's history keeps the originals, so each request is edited."""

from hashlib import sha256
from typing import Any

from agents import get_conversation_history_wrappers

from tenterhook.adapters._shared import Json
from tenterhook.adapters.openai_agents._run import MARK, Run, mark_of

TEXT_PARTS = ("input_text", "output_text")


def user_message(text: str) -> Json:
    return {"role": "user", "content": text}


async def outgoing(run: Run, items: list[Any], has_earlier_response: bool) -> list[Any]:
    """Return the items with the hooks' prompts and context, and with the model's own arguments."""
    prompts = [index for index, item in enumerate(items) if _is_prompt(item)]
    last_reply = next((index for index in reversed(range(len(items))) if _is_reply(items[index])), -1)
    new = [index for index in prompts if index > last_reply]
    context: list[str] = []
    if not (run.has_called_model or run.is_resumed):
        new = new or [index for index in prompts if not _is_reply(items[index])][-1:]
        if run.agent_id or (last_reply < 0 and not has_earlier_response):
            context = await run.session.start(subagent=bool(run.agent_id))
    run.has_called_model = True
    edited: list[Any] = [_as_written(item) if "provider_data" in item else item for item in items]
    for number, index in enumerate(prompts):
        text = _text_of(items[index])
        key = f"{number}:{sha256(text.encode(errors='replace')).hexdigest()}"
        if key not in run.notes.prompts:
            is_last = index == prompts[-1]
            # A session stores a prompt even if it is rejected, and it must not spoil the later ones.
            is_new = index in new and (is_last or not run.has_session)
            change = await _submit(run, text, is_new, is_unanswered=index + 1 in prompts)
            if is_last:
                change["context"] = [*context, *change.get("context", [])]
            run.notes.prompts[key] = change
        edited[index] = _changed(items[index], run.notes.prompts[key])
    kept = [item for item in edited if item is not None]
    return _with_asides(run, kept) if run.notes.asides else kept


async def _submit(run: Run, text: str, is_new: bool, is_unanswered: bool) -> Json:
    """Return what to change about a prompt. A subagent's has been judged as a call's input."""
    if run.agent_id:
        return {}
    prompt: str | None
    change: Json = {}
    if is_new:
        prompt, change["context"] = await run.session.submit(text)
    elif (prompt := await run.session.replay(text, is_unanswered=is_unanswered)) is None:
        return {"is_dropped": True}
    return change if prompt == text else {**change, "text": prompt}


def _changed(item: Json, change: Json) -> Json | None:
    if change.get("is_dropped"):
        return None
    if "text" not in change and not change.get("context"):
        return item
    text = "\n\n".join([change.get("text", _text_of(item)), *change.get("context", [])])
    if isinstance(item["content"], str) or _is_reply(item):
        return {"role": item["role"], "content": text}
    media = [part for part in item["content"] if part["type"] not in TEXT_PARTS]
    return {**item, "content": [{"type": "input_text", "text": text}, *media]}


def _as_written(item: Json) -> Json:
    """Give a call that paused the model's own arguments back, and take our mark off it."""
    if not (mark := mark_of(item)):
        return item
    restored = {**item, "arguments": mark.get("original", item.get("arguments"))}
    restored["provider_data"] = {key: value for key, value in item["provider_data"].items() if key != MARK}
    if not restored["provider_data"]:
        del restored["provider_data"]
    return restored


def _with_asides(run: Run, items: list[Json]) -> list[Json]:
    result: list[Json] = []
    start = 0  # of the model's latest response, which must stay in one piece
    for item in items:
        if item.get("type") == "function_call":
            result[start:start] = run.notes.asides.get(item["call_id"], [])
        result.append(item)
        if not _is_reply(item) or item.get("type") == "function_call_output":
            start = len(result)
    return result


def _is_reply(item: Json) -> bool:
    return item.get("role") not in ("user", "system", "developer")


def _is_prompt(item: Json) -> bool:
    """Say whether an item is a prompt, or the message in which `nest_handoff_history` quotes them."""
    if item.get("role") == "assistant":
        return get_conversation_history_wrappers()[0] in _text_of(item)
    return item.get("role") == "user"


def _text_of(item: Json) -> str:
    content = item.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n\n".join(part["text"] for part in content if part["type"] in TEXT_PARTS)

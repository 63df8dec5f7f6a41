"""Showing settings without the passwords among them."""

import re
from typing import Any

HIDDEN = "[hidden]"
_PASSWORD = r"pass(word|wd|phrase)?s?|pwd|pin"
_SECRET = rf"{_PASSWORD}|secrets?|tokens?|(api)?keys?|credentials?|auth|authorization|cookie|dsn|webhook"
# A URL's password, a bearer token, and `token=...` in a query or a command.
_INSIDE_TEXT = rf"(?i)(://[^/\s:@]*:)[^/\s]+(?=@)|(\bBearer\s+|(?<![a-z])(?:{_SECRET})=)[^\s&'\"]+"


def without_secrets(name: str, value: Any) -> Any:
    """A setting's value as it may be shown. A number is hidden only as a password: `max_tokens` is none."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    pattern = _PASSWORD if isinstance(value, int | float) else _SECRET
    if not isinstance(value, bool) and any(re.fullmatch(pattern, word.lower()) for word in words):
        return HIDDEN
    if isinstance(value, dict):
        return {key: without_secrets(str(key), item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_secrets("", item) for item in value]
    if isinstance(value, str):
        return re.sub(_INSIDE_TEXT, lambda match: (match[1] or match[2]) + HIDDEN, value)
    return value

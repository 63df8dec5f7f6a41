"""Where a value ends."""

import re


def up_to_quote(text: str, start: int, quote: str) -> str:
    """In JSON within JSON a quote comes with backslashes, and an escaped quote with more."""
    depth, mark = len(quote), quote[-1]
    escape = rf"\\{{{2 * depth}}}|\\{{{2 * depth - 1}}}{mark}|\\{{1,{depth}}}+(?![{mark}\n])"
    return matched(rf"(?>[^{mark}\\\n]++|{escape})*+", text, start)


def matched(pattern: str, text: str, start: int) -> str:
    match = re.compile(pattern).match(text, start)
    return match[0] if match else ""

"""A rough reading of code in any language: enough to tell its calls from its strings and comments."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tenterhook.shell import UNKNOWN

from .within import quoted

# What is only text in each language. An unclosed one runs to the end, which keeps the search linear.
STRING = r"""'(?>[^'\\\n]|\\.)*+'?|"(?>[^"\\\n]|\\.)*+"?"""
TEXT = {
    "osascript": STRING,
    "python": r"""'''[\s\S]*?(?:'''|\Z)|\"\"\"[\s\S]*?(?:\"\"\"|\Z)|#.*|""" + STRING,
    "node": r"`[^`]*`?|(?<![\\:])//.*|/\*[\s\S]*?(?:\*/|\Z)|" + STRING,
    **dict.fromkeys(["perl", "ruby", "php"], r"(?<![^\s=(;{])`[^`]*`?|" + STRING),
}
# Each string is taken out of the code, and leaves its number between two NULs.
LITERAL = r"[rbf]{0,2}\x00(\d+)\x00"
RUNNERS = (
    "system|popen|Popen|run|call|check_call|check_output|getoutput|getstatusoutput|shell_exec|passthru"
    r"|exec|execSync|execFile|execFileSync|execa|spawn|spawnSync|os\.execute"
    r"|(?i:do (?:shell )?script)|doShellScript|doScript"
)
RUNS_A_COMMAND = (
    rf"\b(?:{RUNNERS})[\s(]+(?:args=)?(?:shlex\.split\()?(\[?\s*{LITERAL}[^()\n;={{}}]{{0,2000}})"
)


class Snippet:
    def __init__(self, language: str, text: str) -> None:
        self._language = language
        self._strings: list[str] = []
        # The code without its comments, and with a number for each string.
        self.bare = re.sub(TEXT.get(language, STRING), self._set_apart, text.replace("\0", ""))

    def first_arguments(self, functions: str) -> list[str]:
        """The strings with which the functions that fit a pattern are called."""
        calls = re.findall(rf"\b(?:{functions})\s*\(\s*(?:text\()?{LITERAL}", self.bare)
        return [self._strings[int(number)] for number in calls]

    def shell_scripts(self) -> Iterator[str]:
        for call in re.finditer(RUNS_A_COMMAND, self.bare):
            arguments = [each.strip(" []") for each in call[1].split(",")]
            words = [self._value(argument) for argument in arguments if argument]
            is_a_list = "[" in call[1] or " " not in words[0]
            yield quoted(words) if is_a_list else words[0]

    def _set_apart(self, match: re.Match[str]) -> str:
        text = match[0]
        quote = text[:3] if text[:3] in ("'''", '"""') else text[0]
        if quote[0] not in "'\"`":
            return " "
        content = text.removeprefix(quote).removesuffix(quote)
        if content == "recursive":  # a key of Node's options
            return content
        content = re.sub(r"""\\(['"\\n])""", lambda escape: "\n" if escape[1] == "n" else escape[1], content)
        # What the language fills in is unknown.
        self._strings.append(re.sub(r"[$#]?\{[^{},]+\}|%s", UNKNOWN, content))
        literal = f"\0{len(self._strings) - 1}\0"
        return f"system({literal})" if quote == "`" and self._language != "node" else literal

    def _value(self, expression: str) -> str:
        """Its strings, joined. Whatever stands between them, other than an operator, is unknown."""
        pieces = re.split(LITERAL, expression)
        between = [UNKNOWN if piece.strip(" +.&") else "" for piece in pieces[::2]]
        strings = [self._strings[int(number)] for number in pieces[1::2]]
        if len(strings) == 1 and UNKNOWN in strings[0]:  # the rest is what fills it in
            return strings[0]
        return "".join(gap + string for gap, string in zip(between, [*strings, ""], strict=True))

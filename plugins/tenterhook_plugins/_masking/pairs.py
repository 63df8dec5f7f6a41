"""A name and its value in two fields side by side, as Kubernetes, ECS and Terraform list variables."""

import re

from .quoting import matched, up_to_quote
from .values import kind_of_field

REACH = 400  # how far from a name its value may start

# Every repeat is bounded, so that time stays linear.
_QUOTE = r"""\\{0,7}["']"""
_SPACE = r"[ \t\xa0]{0,80}+"
_SIGN = rf"(?:{_QUOTE})?{_SPACE}[:=]{_SPACE}"
_LINE_END = rf"{_SPACE}(?:#[^\r\n\\]{{0,120}}+)?(?:\r\n?+|\n|\\{{1,8}}+[rn])"  # perhaps after a comment
_LINE_PREFIX = r"[ \t]{0,12}+[^\s{}]{0,200}?[-:+\d]"  # from grep, diff or cat -n
# A brace or a dash starts another item, so neither may come between the two fields.
_GAP = (
    rf"(?:{_QUOTE})?,?(?:(?>{_LINE_END}){{1,6}}+(?:{_LINE_PREFIX})??)?{_SPACE}(?<!- )(?:{_QUOTE})?"
    r"(?:parameter)?"
)
_NAME = rf"(?:name|key){_SIGN}(?:{_QUOTE})?(?P<name>[\w./-]{{1,120}})\Z"
_TYPE = rf"(?:{_GAP}type{_SIGN}(?:{_QUOTE})?\w{{1,20}})?"
_VALUE = rf"value{_SIGN}(?:[|>][-+]?\r?\n[ \t]{{1,80}}+)?(?P<quote>{_QUOTE})?"
# Unquoted, a value ends with its line, at a comment, or at the next field of a {flow: mapping}.
_PLAIN = r"(?>\$?\{[^{}\n]{0,200}+\}|(?!\\[nr]| #|, \w{1,40}:|,\r?\n|\}(?:[,\]\s]|\Z))[^\r\n]){0,4000}+"


def paired_secret(text: str, position: int) -> tuple[int, int, bool] | None:
    """If a name field ends at `position`: where its value lies, and whether that is a secret."""
    behind = max(0, position - REACH)
    if not (named := re.compile(_NAME, re.IGNORECASE).search(text, max(0, position - 180), position)):
        return None
    if after := re.compile(_TYPE + _GAP + _VALUE, re.IGNORECASE).match(text, position):
        start, value = after.end(), _value_at(text, after)
    else:
        earlier = list(re.compile(_VALUE, re.IGNORECASE).finditer(text, behind, named.start()))
        if not earlier:
            return None
        start, value = earlier[-1].end(), _value_at(text, earlier[-1])
        if not re.compile(_GAP, re.IGNORECASE).fullmatch(text, start + len(value), named.start()):
            return None
    return start, start + len(value), kind_of_field(named["name"], value) is not None


def _value_at(text: str, field: re.Match[str]) -> str:
    if field["quote"]:
        return up_to_quote(text, field.end(), field["quote"])
    return matched(_PLAIN, text, field.end()).rstrip()

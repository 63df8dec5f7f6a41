"""Secrets that only their place gives away: a value under a telling name, or a password in a URL."""

import re
from collections.abc import Iterator

from .pairs import REACH, paired_secret
from .quoting import matched, up_to_quote
from .tokens import Span
from .values import (
    ENCODINGS,
    ENDINGS,
    is_code,
    is_expression,
    is_plain_password,
    is_secret,
    is_stand_in,
    scheme_length,
    sureness,
)

_SIGNS = ('"', "'", "\\", "=", ":", " ", "\t")
_FIELD_ENDS = ('"', "'", "\\", ",", " ", "\t", "\r", "\n")
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
_LONG_VALUE = 200  # a longer one is never searched again for names, which would take quadratic time
# These are bounded, or else certain to match, for the same reason.
_SEPARATOR = r"""(\\{0,7}["'])?([ \t]{0,40}(?:=>|:=|[:=])\s{0,40}| )(\\{0,7}["'])?"""
_BARE = r"""(?>[^\s\0"'`\\%s]|\\(?![\\nrt"']))*+"""
_URL_PASSWORD = r"""://[^\s:/"'<>\\]{0,256}+:((?>[^\s/"<>\\@]*+@)++)"""
_CURL_PASSWORD = r""" (?:-u ?|--user[ =])["']?[^\s:"']{0,256}+:([^\s"'\\]++)"""


def named_secrets(text: str) -> Iterator[Span]:
    yield from _logins(text)
    lower = text.replace("İ", "I").lower()  # the one letter whose lower case is longer
    for ending, kind in ENDINGS.items():
        position = lower.find(ending)
        while position >= 0:
            position += len(ending)
            if value := _value_of(text, lower, position, ending):
                start, end, secret = value
                if secret:
                    yield start, end, kind
                if secret or end - start > _LONG_VALUE:
                    position = max(position, end)
            position = lower.find(ending, position)


def _logins(text: str) -> Iterator[Span]:
    if "://" in text and "@" in text:
        for match in re.finditer(_URL_PASSWORD, text):
            if not is_stand_in(match[1][:-1]):
                yield match.start(1), match.end(1) - 1, "password"
    if "curl " in text and (" -u" in text or " --user" in text):
        for match in re.finditer(_CURL_PASSWORD, text):
            if "curl " in text[max(0, match.start() - 500) : match.end()] and not is_stand_in(match[1]):
                yield *match.span(1), "password"


def _value_of(text: str, lower: str, position: int, ending: str) -> tuple[int, int, bool] | None:
    """Where the value of the name whose `ending` stops at `position` lies, and whether it is a secret."""
    behind = text[max(0, position - 60) : position]
    if lower.startswith(ENCODINGS, position):
        position += next(len(each) for each in ENCODINGS if lower.startswith(each, position))
    if text.startswith(_SIGNS, position) and (value := _value_after(text, behind, position, ending)):
        return value
    is_field = position == len(text) or text.startswith(_FIELD_ENDS, position)
    if is_field and "value" in lower[max(0, position - REACH) : position + REACH]:
        return paired_secret(text, position)
    return None


def _value_after(text: str, behind: str, position: int, ending: str) -> tuple[int, int, bool] | None:
    if (sure := sureness(behind, ending)) is None:
        return None
    if not (separator := re.compile(_SEPARATOR).match(text, position)):
        return None
    closing, sign, quote = separator.groups()
    lead = behind.rstrip(_NAME_CHARACTERS)
    name, start = behind[len(lead) :], separator.end()
    if lead.endswith("\\"):
        name = name[5 if name.startswith("u") else 1 :]  # the rest of an escape, such as a newline
    is_flag = name.startswith("--") and (sign == "=" or (sign == " " and not text.startswith("-", start)))
    if (sign == " " and not is_flag) or ("\n" in sign and not (closing and quote)):
        return None
    if quote and not closing and lead.endswith(quote):  # as in grep 'PASSWORD=' file
        return None
    if ending == "authorization" and (length := scheme_length(text[start : start + 7])):
        start, sure = start + length, True
    in_query = sign == "=" and lead.endswith(("?", "&", ";"))
    if quote:
        value = up_to_quote(text, start, quote)
    else:
        stops = "&;<>)" if in_query else r",;)}\]" if closing else ""
        value = matched(_BARE % stops, text, start).rstrip(",;")
    if closing:  # JSON, unless it is JavaScript's a ? "password" : "text"
        is_data = ":" in sign and bool(quote or value.isdigit()) and not lead.rstrip("\"'\\ ").endswith("?")
    elif sign == " ":  # prose about a flag has a plain word after it
        is_data = bool(quote) or not value.isalpha()
    else:
        is_variable = name.isupper() and (bool(quote) or not is_expression(text, start, name))
        is_data = sign == "=" and (is_variable or is_flag or (in_query and not is_code(value, ending)))
    end = start + len(value)
    is_literal = is_data or bool(quote) or not is_code(value, ending)
    if is_literal and not closing and ENDINGS[ending] == "password":
        is_yaml = sign.startswith(": ") and (end == len(text) or text.startswith(("\n", "\r", "\\n"), end))
        is_data = is_data or (bool(quote or is_yaml) and is_plain_password(value))
    return start, end, is_literal and is_secret(value, ending, sure=sure, is_data=is_data)

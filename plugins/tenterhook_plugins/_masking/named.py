"""Secrets that only their place gives away: a value under a telling name, or a password in a URL."""

import re
from collections.abc import Iterator

from .tokens import Span

# How a name ends, in lower case, and the kind of its value.
_NAMES = {
    **dict.fromkeys(("password", "passwd", "passphrase", "_pass", "pwd"), "password"),
    **dict.fromkeys(("secret", "token", "key", "key_base", "auth", "authorization"), "secret"),
}
_SECRET_KEYS = ("api", "secret", "access", "private", "account", "signing", "encryption", "master")
# Elsewhere "token" and "auth" are as likely to be a parser's token or a method's name.
_SURE_TOKENS = ("access", "refresh", "auth", "api", "session", "bearer")
_CURSORS = ("page", "next", "continuation", "pagination", "sync", "client", "idempotency")
_SIGNS = ('"', "'", "\\", "=", ":", " ", "\t")
# Bounded, or else certain to match, so that no text is scanned over and over.
_SEPARATOR = r"""(\\{0,7}["'])?([ \t]{0,40}(?:=>|:=|[:=])\s{0,40}| )(\\{0,7}["'])?"""
_BARE = r"""(?:[^\s"'`\\%s]|\\(?![\\nrt"']))*+"""
_SCHEMES = ("bearer ", "basic ", "token ")
# A reference to a secret, or a blank to fill in.
_STAND_IN = (
    r"\$[A-Za-z_]+|\$[A-Z_][A-Z0-9_]*|\$\d|\$[({].*|[#%]?\{.*\}|<.*>|%(?:\(\w+\))?s|%\w+%|[*x.•…]+"
    r"|true|false|null|none|None|string|\[(?:REDACTED|MASKED):[a-z-]+\]"
)
_URL_PASSWORD = r"""://[^\s:/"'<>\\]{0,256}+:((?:[^\s/"<>\\@]*+@)++)"""
_CURL_PASSWORD = r""" (?:-u ?|--user[ =])["']?[^\s:"']{0,256}+:([^\s"'\\]++)"""


def named_secrets(text: str) -> Iterator[Span]:
    if "://" in text and "@" in text:
        for match in re.finditer(_URL_PASSWORD, text):
            if not _is_stand_in(match[1][:-1]):
                yield match.start(1), match.end(1) - 1, "password"
    if "curl " in text and (" -u" in text or " --user" in text):
        for match in re.finditer(_CURL_PASSWORD, text):
            if "curl " in text[max(0, match.start() - 500) : match.end()] and not _is_stand_in(match[1]):
                yield *match.span(1), "password"
    lower = text.replace("İ", "I").lower()  # the one letter whose lower case is longer
    for ending in _NAMES:
        position = lower.find(ending)
        while position >= 0:
            position += len(ending)
            if text.startswith(_SIGNS, position) and (span := _value_after(text, position, ending)):
                position = span[1]
                if span[2]:
                    yield span
            position = lower.find(ending, position)


def kind_of_field(name: str, value: str) -> str | None:
    """What kind of secret a JSON field holds, if any."""
    ending = next((ending for ending in _NAMES if name.lower().endswith(ending)), None)
    if ending is None or (sure := _sureness(name, ending)) is None:
        return None
    return _NAMES[ending] if _is_secret(value, ending, sure=sure, is_data=True) else None


def _value_after(text: str, position: int, ending: str) -> Span | None:
    """The value of the name that ends at `position`. Its kind is empty if it only needs skipping."""
    name = text[max(0, position - 40) : position]
    if (sure := _sureness(name, ending)) is None:
        return None
    if not (separator := re.compile(_SEPARATOR).match(text, position)):
        return None
    closing, sign, quote = separator.groups()
    stem = name.rstrip("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")
    name, start = name[len(stem) :], separator.end()
    is_flag = name.startswith("--") and sign in ("=", " ")
    if (sign == " " and not is_flag) or ("\n" in sign and not (closing and quote)):
        return None
    if ending == "authorization":
        scheme = next((each for each in _SCHEMES if text[start : start + len(each)].lower() == each), "")
        start, sure = start + len(scheme), bool(scheme)
    in_query = sign == "=" and stem.endswith(("?", "&", ";"))
    if quote:
        end = _closing_quote(text, start, quote)
    else:
        end = _end_of(_BARE % ("&;<>)" if in_query else ",;)}]" if closing else ""), text, start)
    value = text[start:end]
    if closing:
        is_data = ":" in sign and (bool(quote) or value.isdigit())
        is_data = is_data and not stem.rstrip("\"'\\ ").endswith("?")  # a ? "password" : "text"
    else:
        is_data = sign == "=" and (name.isupper() or is_flag or (in_query and not _is_code(value)))
    if not (is_data or quote) and _is_code(value.rstrip(",;")):
        return None if len(value) < 200 else (start, end, "")
    if _is_secret(value, ending, sure=sure, is_data=is_data):
        return start, end, _NAMES[ending]
    return None if len(value) < 200 else (start, end, "")


def _sureness(name: str, ending: str) -> bool | None:
    """True if such a name is a secret's, False if it may be, and None if it is not."""
    before = name[: -len(ending)].lower().rstrip("_-")
    if ending == "key":
        return True if before.endswith(_SECRET_KEYS[:2]) else False if before.endswith(_SECRET_KEYS) else None
    if ending == "token":
        return None if before.endswith(_CURSORS) else before.endswith(_SURE_TOKENS)
    if ending == "pwd":  # by itself, the working directory, except in a connection string
        return True if name[-4:-3] in ("_", ";") else None
    return ending not in ("auth", "authorization")


def _is_secret(value: str, ending: str, *, sure: bool, is_data: bool) -> bool:
    if _is_stand_in(value):
        return False
    if sure and is_data:  # unless it is a label, or names the variable that holds the secret
        word = ending.strip("_")
        return not (word in value.lower() and (" " in value or value.lower() == word or value.isupper()))
    shortest = 6 if sure and _NAMES[ending] == "password" else 16
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return len(value) >= shortest and is_mixed and " " not in value and "://" not in value


def _is_stand_in(value: str) -> bool:
    return not value.strip() or re.fullmatch(_STAND_IN, value) is not None


def _is_code(value: str) -> bool:
    """Whether an unquoted value reads as an expression, or as a name such as `password2`."""
    return (
        re.search(r"[(\[{]|\)$|^[A-Za-z_$][\w$]*\??\.[A-Za-z_]|^[a-z]+_[a-z0-9_]+$|^pass\w+$", value)
        is not None
    )


def _closing_quote(text: str, start: int, quote: str) -> int:
    """In JSON within JSON a quote comes with backslashes, and an escaped quote with more."""
    depth = len(quote)
    escape = rf"\\{{{2 * depth}}}|\\{{{2 * depth - 1}}}{quote[-1]}|\\{{1,{depth}}}+(?![{quote[-1]}\n])"
    return _end_of(rf"(?:[^{quote[-1]}\\\n]++|{escape})*+", text, start)


def _end_of(pattern: str, text: str, start: int) -> int:
    match = re.compile(pattern).match(text, start)
    return match.end() if match else start

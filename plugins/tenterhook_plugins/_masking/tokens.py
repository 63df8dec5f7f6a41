"""Tokens that a prefix gives away."""

import re
from collections.abc import Iterator

Span = tuple[int, int, str]  # start, end and kind

_ALNUM, _URLSAFE = "[A-Za-z0-9]", "[A-Za-z0-9_-]"
# Kind, prefixes, and what follows. Most lengths are lower bounds, so that a token that was cut short or has
# grown is still found. To stay linear, no unbounded repeat may come before something that can fail.
_FORMATS = (
    ("anthropic-key", "sk-ant-", _URLSAFE + "{12,}"),
    ("openai-key", "sk-proj- sk-svcacct- sk-admin-", _URLSAFE + "{16,}"),
    ("api-key", "sk-or-v1- sk-", _ALNUM + "{20,}"),
    ("groq-key", "gsk_", _ALNUM + "{40,}"),
    ("xai-key", "xai-", _ALNUM + "{40,}"),
    ("huggingface-token", "hf_", _ALNUM + "{30,}"),
    ("github-token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{12,}"),
    ("gitlab-token", "glpat- gldt- glrt- glptt-", _URLSAFE + r"{16,}(?:\.\w+)*"),
    ("aws-key-id", "AKIA ASIA", f"[A-Z0-9]{{16}}(?!{_ALNUM})"),
    ("google-key", "AIza", f"{_URLSAFE}{{30,40}}(?![A-Za-z0-9+/])"),
    ("google-token", "ya29. GOCSPX-", _URLSAFE + r"(?:\.?[\w-]){20,}"),
    ("slack-token", "xoxb- xoxp- xoxa- xoxc- xoxe- xoxr- xoxs- xapp-", r"\d[A-Za-z0-9-]{9,}"),
    ("slack-webhook", "hooks.slack.com/services/", "T[A-Za-z0-9/]{20,}"),
    ("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", _ALNUM + "{16,}"),
    ("npm-token", "npm_", _ALNUM + "{30,}"),
    ("pypi-token", "pypi-AgE", _URLSAFE + "{20,}"),
    ("docker-token", "dckr_pat_", _URLSAFE + "{20,}"),
    ("sendgrid-key", "SG.", rf"{_URLSAFE}{{22}}\.{_URLSAFE}{{20,}}"),
    ("shopify-token", "shpat_ shpca_ shppa_ shpss_", "[a-fA-F0-9]{32,}"),
    ("digitalocean-token", "dop_v1_ doo_v1_ dor_v1_", "[a-f0-9]{32,}"),
    ("vault-token", "hvs. hvb.", r"(?=[a-z_-]{0,24}[A-Z0-9])" + _URLSAFE + "{24,}"),
    ("age-key", "AGE-SECRET-KEY-1", "[A-Z0-9]{20,}"),
    ("private-key", "LS0tLS1CRUdJTi", r"B(?:QUklWQVRF|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI)[A-Za-z0-9+/=]+"),  # PEM
    ("jwt", "eyJ", rf"(?>(?!eyJ){_URLSAFE}){{8,}}+\.eyJ{_URLSAFE}{{4,}}+(?:\.{_URLSAFE}*)?"),
)
_BY_PREFIX = [(prefix, kind, rest) for kind, prefixes, rest in _FORMATS for prefix in prefixes.split()]
_ESCAPE = r"(?:\\[nrtbf]|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|%[0-9A-Fa-f]{2}|\[[0-9;]*[mK])\Z"
_TELEGRAM = rf"(?<=/bot)\d{{5,16}}:{_URLSAFE}{{30,}}|(?<!\d)\d{{8,16}}:AA{_URLSAFE}{{30,}}"
_LONG_PREFIX = 7  # such a prefix is never the end of another word


def tokens(text: str) -> Iterator[Span]:
    for prefix, kind, rest in _BY_PREFIX:
        start = text.find(prefix)
        while start >= 0:
            end = start + len(prefix)
            stands_apart = len(prefix) >= _LONG_PREFIX or _begins_word(text, start)
            if stands_apart and (match := re.compile(rest, re.ASCII).match(text, end)):
                end = match.end()
                yield start, end, kind
            start = text.find(prefix, end)
    if "/bot" in text or ":AA" in text:
        yield from ((*match.span(), "telegram-token") for match in re.finditer(_TELEGRAM, text))


def _begins_word(text: str, start: int) -> bool:
    """An escape, such as JSON's for a newline or a terminal's for a colour, ends in a letter yet divides."""
    before = text[max(0, start - 16) : start]
    if not (before[-1:].isalnum() and before[-1].isascii()):
        return True
    return any(sign in before for sign in "\\%[") and re.search(_ESCAPE, before) is not None

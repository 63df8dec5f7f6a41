"""Finds the secrets that their own form gives away: tokens with a known prefix, and private keys."""

import re
from bisect import bisect_right
from collections.abc import Iterator

Span = tuple[int, int, str]  # start, end and name
PLACEHOLDER_NAME = "[A-Za-z0-9_.-]{1,64}"

_ALNUM, _URLSAFE, _HEX, _BASE64 = "[A-Za-z0-9]", "[A-Za-z0-9_-]", "[a-fA-F0-9]", "[A-Za-z0-9+/=]"
_NO_WORDS = "(?=[a-z_-]{0,24}[A-Z0-9])"  # for a prefix with which a name in code could begin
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
    ("gitlab-token", "glpat- gldt- glrt- glptt- gloas- glsoat- glagent-", _URLSAFE + r"{16,}(?:\.\w+)*"),
    ("aws-key-id", "AKIA ASIA", f"[A-Z0-9]{{16}}(?!{_ALNUM})"),
    ("google-key", "AIza", f"{_URLSAFE}{{30,40}}(?![A-Za-z0-9+/])"),
    ("google-token", "ya29. GOCSPX-", _URLSAFE + r"(?:\.?[\w-]){20,}"),
    ("slack-token", "xoxb- xoxp- xoxa- xoxc- xoxe- xoxr- xoxs- xapp-", r"\d[A-Za-z0-9-]{9,}"),
    ("slack-webhook", "hooks.slack.com/services/", "T[A-Za-z0-9/]{20,}"),
    ("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_ sk_prod_ rk_prod_ whsec_", _ALNUM + "{16,}"),
    ("npm-token", "npm_", _ALNUM + "{30,}"),
    ("pypi-token", "pypi-AgE", _URLSAFE + "{20,}"),
    ("docker-token", "dckr_pat_ dckr_oat_", _URLSAFE + "{20,}"),
    ("sendgrid-key", "SG.", rf"{_URLSAFE}{{22}}\.{_URLSAFE}{{20,}}"),
    ("shopify-token", "shpat_ shpca_ shppa_ shpss_", "[a-fA-F0-9]{32,}"),
    ("digitalocean-token", "dop_v1_ doo_v1_ dor_v1_", "[a-f0-9]{32,}"),
    ("vault-token", "hvs. hvb.", _NO_WORDS + _URLSAFE + "{24,}"),
    ("age-key", "AGE-SECRET-KEY-1", "[A-Z0-9]{20,}"),
    ("1password-token", "ops_eyJ", _BASE64 + "{40,}"),
    ("adobe-secret", "p8e-", _ALNUM + "{32,}"),
    ("airtable-token", "pat", rf"{_ALNUM}{{14}}\.{_HEX}{{64}}"),
    ("alibaba-key-id", "LTAI", f"{_ALNUM}{{17,21}}(?![A-Za-z0-9+/])"),
    ("artifactory-key", "AKCp", f"{_ALNUM}{{68,70}}(?![A-Za-z0-9+/])"),
    ("bedrock-key", "ABSK bedrock-api-key-", _BASE64 + "{100,}"),
    ("brevo-key", "xkeysib-", f"{_HEX}{{64}}{_URLSAFE}*"),
    ("cerebras-key", "csk-", _ALNUM + "{40,}"),
    ("clojars-token", "CLOJARS_", _ALNUM + "{60,}"),
    ("cockroach-key", "CCDB1_", r"\w{60,}"),
    ("databricks-token", "dapi", _HEX + r"{32,}(?:-\d)?"),
    ("deno-token", "ddp_", _ALNUM + "{36,}"),
    ("doppler-token", "dp.pt.", _ALNUM + "{40,}"),
    ("dynatrace-token", "dt0c01.", rf"{_ALNUM}{{24}}\.{_ALNUM}{{20,}}"),
    ("elastic-key", "essu_", _URLSAFE + "{60,}=*"),
    ("figma-token", "figd_", _URLSAFE + "{38,}"),
    ("fly-token", "FlyV1", r" [\w=,/+-]{100,}"),
    ("grafana-token", "glsa_", rf"{_ALNUM}{{32}}\w*"),
    ("grafana-token", "glc_", _BASE64 + "{40,}"),
    ("heroku-key", "HRKU-", _URLSAFE + "{36,}"),
    ("linear-key", "lin_api_", _ALNUM + "{32,}"),
    ("mongodb-secret", "mdb_sa_sk_", _URLSAFE + "{32,}"),
    ("notion-token", "ntn_", rf"\d{{11}}{_ALNUM}{{20,}}"),
    ("nvidia-key", "nvapi-", _URLSAFE + "{50,}"),
    ("openshift-token", "sha256~", _URLSAFE + "{43,}"),
    ("perplexity-key", "pplx-", _ALNUM + "{40,}"),
    ("planetscale-token", "pscale_tkn_ pscale_pw_ pscale_oauth_", r"[\w=.-]{32,}"),
    ("posthog-key", "phx_", _NO_WORDS + _URLSAFE + "{43,}"),
    ("postman-key", "PMAK-", f"{_HEX}{{24}}-{_HEX}{{20,}}"),
    ("prefect-key", "pnu_", _ALNUM + "{36,}"),
    ("pulumi-token", "pul-", _HEX + "{40,}"),
    ("replicate-token", "r8_", _ALNUM + "{37,}"),
    ("rubygems-key", "rubygems_", _HEX + "{48,}"),
    ("sentry-token", "sntryu_", _HEX + "{32,}"),
    ("sourcegraph-token", "sgp_", f"(?:{_HEX}{{16}}_|local_)?{_HEX}{{40,}}"),
    ("square-token", "sq0atp-", _URLSAFE + "{22,}"),
    ("supabase-key", "sbp_ sb_secret_", _NO_WORDS + _URLSAFE + "{31,}"),
    ("terraform-token", ".atlasv1.", r"[\w=-]{60,}"),
    ("together-key", "tgp_v1_", _URLSAFE + "{40,}"),
    ("vercel-token", "vcp_ vck_ vca_ vci_ vcr_", _NO_WORDS + _URLSAFE + "{50,}"),
    ("wandb-key", "wandb_v1_", r"\w{60,}"),
    ("private-key", "LS0tLS1CRUdJTi", r"B(?:QUklWQVRF|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI)[A-Za-z0-9+/=]+"),  # PEM
    ("jwt", "eyJ", rf"(?>(?!eyJ){_URLSAFE}){{8,}}+\.eyJ{_URLSAFE}{{4,}}+(?:\.{_URLSAFE}*)?"),
)
_BY_PREFIX = [(prefix, kind, rest) for kind, prefixes, rest in _FORMATS for prefix in prefixes.split()]
_ESCAPE = r"(?:\\[nrtbf]|\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|%[0-9A-Fa-f]{2}|\[[0-9;]*[mK])\Z"
_TELEGRAM = rf"(?<=/bot)\d{{5,16}}:{_URLSAFE}{{30,}}|(?<!\d)\d{{8,16}}:AA{_URLSAFE}{{30,}}"
_LONG_WORD = re.compile(r"[A-Za-z0-9_.~+/-]{15,}+")  # every token but Fly's begins in one
_LONG_PREFIX = 7  # such a prefix is never the end of another word

_PEM_MARKER = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
# An escaped line break, or a run of base64, in which JSON may have escaped a slash or a plus.
_RUN = re.compile(r"\\{1,8}[nrt]|((?>[A-Za-z0-9+/=]++|\\{1,8}/|\\{1,8}u00(?:2[bB]|3[dD]))++)")
_LINE_END = re.compile(r"""[ \t"',;+]{0,8}(?:[\r\n]|\\{1,8}[rn]|-----END|\Z)""")
_LINE_BREAK = re.compile(r"(?:\s|\\{1,8}[nrt])+")
_MAX_KEY = 20_000
_MAX_GAP = 300  # between two lines: headers, or the file name that grep puts in front
_FULL_LINE = 32

_COLOUR = r"(?:\x1b|\\{1,8}u001[bB])(?:\[[0-9;:]{0,40}[mK]|\(B)"
# UTF-16, read as UTF-8, has a spoilt mark and then a NUL at every other place. A lone NUL divides, as in the
# output of `env -0`.
_NUL = r"\A\ufffd\ufffd|\0(?:(?=.\0)|(?<=\0.\0))|\\u0000(?:(?=\\?.\\u0000)|(?<=\\u0000.\\u0000))"
_CUES = ("\x1b", "\0", "\\u00")


def tokens(text: str) -> Iterator[Span]:
    long_words = " ".join(set(_LONG_WORD.findall(text)))  # far less to search for each prefix
    if "FlyV1" in text:
        long_words += " FlyV1"
    for prefix, kind, rest in _BY_PREFIX if long_words else ():
        start = text.find(prefix) if prefix in long_words else -1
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
    """Say whether a word begins here. An escape, such as a colour code, ends in a letter yet divides."""
    before = text[max(0, start - 16) : start]
    if not (before[-1:].isalnum() and before[-1].isascii()):
        return True
    return any(sign in before for sign in "\\%[") and re.search(_ESCAPE, before) is not None


def private_keys(text: str) -> Iterator[Span]:
    """Find keys in PEM armour, however they are quoted, numbered, indented or cut.

    Each line of the body is a span of its own, so that whatever surrounds the lines keeps its structure.
    """
    markers = list(_PEM_MARKER.finditer(text))
    for before, after in zip([None, *markers], [*markers, None], strict=True):
        start, end = before.end() if before else 0, after.start() if after else len(text)
        opened, closed = before and before[1] == "BEGIN", after and after[1] == "END"
        if opened:
            yield from _after_begin(text, start, min(end, start + _MAX_KEY), bool(closed))
        if closed:  # the beginning, or the middle, may have been cut away
            yield from _before_end(text, max(start, end - _MAX_KEY), end)


def _after_begin(text: str, last: int, end: int, closed: bool) -> Iterator[Span]:
    in_body = False
    for run in _runs(text, last, end):
        if run.start() - last > _MAX_GAP:
            return
        is_full = _is_full_line(run[0])
        is_next = _LINE_BREAK.fullmatch(text, last, run.start()) or (in_body and closed)
        if is_full or (is_next and _LINE_END.match(text, run.end()) and run[0].strip("Xx")):  # no blank
            yield *run.span(), "private-key"
            last, in_body = run.end(), in_body or is_full


def _before_end(text: str, start: int, last: int) -> Iterator[Span]:
    short = None  # the last line
    for run in reversed(list(_runs(text, start, last))):
        if last - run.end() > _MAX_GAP:
            return
        if _is_full_line(run[0]):
            yield from ((*line.span(), "private-key") for line in (run, short) if line)
            last, short = run.start(), run
        elif short and run[0] != run[0].lower() and _LINE_BREAK.fullmatch(text, run.end(), last):
            yield *run.span(), "private-key"  # what a cut left of a line
        elif short is None and _LINE_END.match(text, run.end()):
            short = run


def _runs(text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    return (run for run in _RUN.finditer(text, start, end) if run[1] and run[1] != "+")


def _is_full_line(run: str) -> bool:
    return len(run) >= _FULL_LINE and run != run.lower()


class VisibleText:
    """Holds text without a terminal's colour codes or the NULs of UTF-16, and maps places back."""

    def __init__(self, original: str) -> None:
        self.text = original
        self._starts, self._shifts = [0], [0]  # of each stretch that is kept
        if any(cue in original for cue in _CUES):
            self.text = re.sub(f"{_COLOUR}|{_NUL}", self._drop, original, flags=re.DOTALL)

    def in_original(self, span: Span) -> Span:
        start, end, kind = span
        return self._place(start), self._place(end - 1) + 1, kind

    def _drop(self, match: re.Match[str]) -> str:
        self._starts.append(match.start() - self._shifts[-1])
        self._shifts.append(self._shifts[-1] + len(match[0]))
        return ""

    def _place(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._starts, position) - 1]

"""Reads the variables in a secret file, and says which parts of a variable are secret."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from tenterhook_plugins._names import word_set

from .named import is_placeholder
from .tokens import Span, private_keys, tokens

_SECRET_FILE = re.compile(
    r"\.env([._-].*)?|.*\.env|\.envrc|\.flaskenv|\.dev\.vars(\..*)?|\.npmrc|\.yarnrc\.yml|\.pypirc|[._]netrc"
    r"|\.pgpass|\.my\.cnf|\.git-credentials|\.vault-token|kubeconfig|id_(rsa|dsa|ecdsa|ed25519)"
    r"|(.*[._-])?(secrets?|credentials)(\.\w+)?\.(json|ya?ml|toml|ini|properties)|\.?(secrets|credentials)"
    r"|.*(service[_-]?account|client_secret|firebase-adminsdk).*\.json|local\.settings\.json"
    r"|.*\.(key|pem|p8|tfvars|tfvars\.json|tfstate)",
    re.IGNORECASE,
)
EXAMPLE_WORDS = ("example", "sample", "template", "dist")

# One lenient reading of .env, shell, INI, TOML, YAML and properties. It takes in lines that are commented
# out, and an unclosed quote cannot swallow the next line, since the value is only looked ahead at.
_ASSIGNMENT = re.compile(
    r"""^[ \t#;-]*+(?:export[ \t]++|//\S{1,200}/:)?["']?([A-Za-z_][\w.-]{0,200}+)["']?[ \t]*+[=:][ \t]*+"""
    r"""(?=("(?:[^"\\]|\\.){0,20000}"|'[^']{0,20000}'|`[^`]{0,20000}`)?)(?=(.*))""",
    re.MULTILINE,
)

# Python's Docker images keep a fingerprint in GPG_KEY, and pytest's variable quotes a test's parameters.
_NEVER_SECRET = ("PWD", "OLDPWD", "GPG_KEY", "PYTEST_CURRENT_TEST")
_PASSWORD_ENDINGS = ("SECRET", "PASSWORD", "PASSWD", "PASSPHRASE")
_PASSWORD_WORDS = {"PASS", "PWD", "PW", "MNEMONIC", "PIN"}
_KEY_ENDINGS = ("KEY", "KEYS", "TOKEN", "TOKENS", "SECRETS")
_KEY_WORDS = word_set("SALT PEPPER CREDENTIAL CREDENTIALS CREDS AUTH AUTHORIZATION PAT COOKIE SEED PSK")
# After one of these, a key or a token is no cache key or cookie name, even if it reads like one.
_SURE_WORDS = word_set("SECRET API SIGNING ENCRYPTION MASTER PRIVATE ACCESS AUTH ADMIN JWT")
_PUBLIC_WORDS = word_set("PUBLIC PUB PUBKEY PUBLISHABLE ANON SITE SITEKEY PKEY")
# What a name ends in when its value only identifies or describes something.
_LABELS = word_set(
    """ID IDS SID UUID GUID SHA SHA1 SHA256 HASH DIGEST CHECKSUM FINGERPRINT THUMBPRINT COMMIT REVISION REF
    VERSION RELEASE TAG NAME BUCKET HOST HOSTNAME DOMAIN ENDPOINT USER USERNAME MODEL PATH DIR FILE ARN
    ADDRESS TENANT ACCOUNT ORG PROJECT SUBSCRIPTION AUDIENCE AUD IMAGE LINEAGE ETAG CERT CRT CERTIFICATE
    X509 CA"""
)
# What may follow the telling word, as in SECRET_KEY_BASE or DB_PASSWORD_PROD.
_QUALIFIERS = word_set(
    """BASE B64 BASE64 HEX PEM JSON DATA VALUE OLD NEW PREVIOUS PRIMARY SECONDARY PROD PRODUCTION LIVE STAGING
    DEV TEST LOCAL"""
)
_DEFAULTS = word_set("postgres password passw0rd minioadmin localhost development undefined required")
_BLANK = re.compile(
    r"(?i)x{6}|0{12}|^your[-_ ]|[-_ ]here$|^(change|replace)[-_ ]?(me|this|with)|^placeholder|^encrypted:"
    r"|^(dummy|fake|example|not)[-_ ]|^ENC[\[(]|^(op|vault)://|^arn:|\$\{|\{\{"
)
_IDENTIFIER = re.compile(r"(price|prod|plan|acct|cus|org|proj|asst|team|prj|pk_live|pk_test)[_-]\w+|0x\w{40}")
_SLUG = re.compile(r"[_.]*[a-z]+\d{0,4}([-_./: ]+([a-z]+\d{0,4}|\d{1,4}))+|_*[A-Z][A-Za-z]*([-_.][A-Za-z]+)+")
_FILE_NAME = re.compile(r"\S*\.(key|pem|json|csv|p8|p12|txt|ya?ml)|(~|\.{0,2})/[a-z_.][\w.-]*(/[\w.-]+)*")
_LOGIN = re.compile(r"(?:://|^(?=\S*@tcp\())([^\s:/@]*+)(?::([^\s/]{0,500}|(?!\d+/)[^\s@]{1,500}))?@")
_PARAMETER = re.compile(
    r"(?i)(key|token|secret|password|pwd|sig|signature|authorization)="
    r"(?:(?:bearer|basic)(?: |%20))?([^&;,\s]+)"
)
_PRINTED = re.compile(r"""([A-Z](?<![A-Z0-9_].)[A-Z0-9_]{2,80}+)=["']?([^\s\0"'\\]{16,2000}+)""")


def is_secret_file(name: str) -> bool:
    return bool(_SECRET_FILE.fullmatch(name)) and set(name.lower().split(".")).isdisjoint(EXAMPLE_WORDS)


def variables_in(file_name: str, text: str) -> Iterator[tuple[str, str]]:
    """Yield the names and values in a secret file. Where parsers disagree, yield each one's reading."""
    with suppress(ValueError, RecursionError):
        yield from _fields(file_name, json.loads(text))
    for name, quoted, line in _ASSIGNMENT.findall(text):
        if quoted:
            yield name, quoted[1:-1]
            if quoted[0] == '"' and "\\" in quoted:
                yield name, re.sub(r"""\\(["\\$])""", r"\1", quoted[1:-1])
        else:
            value = re.split(r"\s#", line)[0].strip().lstrip("\"'")
            yield from ((name, reading) for reading in (value, value.partition("#")[0]))
    if file_name.endswith("netrc"):
        yield from (("netrc.password", value) for value in re.findall(r"\bpassword\s+(\S+)", text))
    elif file_name == ".pgpass":
        yield from (("pgpass.password", line.split(":", 4)[-1]) for line in text.splitlines())
    elif file_name == ".git-credentials":
        yield from ((file_name, line) for line in text.splitlines())
    elif re.fullmatch(r"[\w+/.-]+=*", text.strip()):  # the whole file is one key, as Rails keeps it
        yield file_name, text.strip()


def _fields(name: str, data: object) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict):
        for key, item in data.items():
            yield from _fields(name if key == "value" else key, item)
    elif isinstance(data, list):
        for item in data:
            yield from _fields(name, item)
    elif isinstance(data, str | int):
        yield name, str(data)


def key_lines(text: str) -> list[str]:
    """List the lines of the private keys in a text, but for their public start."""
    lines = [text[start:end] for start, end, _ in sorted(set(private_keys(text)))]
    del lines[: len(lines) // 4]  # an RSA key begins with what its certificate holds too
    return [line for line in lines if len(line) >= 32 and not line.startswith("b3BlbnNzaC1rZXktdjE")]


def secret_parts(name: str, value: str, *, in_file: bool) -> list[str]:
    """List what is secret in a variable. In a secret file, looking random can be enough."""
    if name in _NEVER_SECRET or "-----BEGIN" in value:
        return []
    words = re.findall(r"[A-Z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper()) or [""]
    while len(words) > 1 and (words[-1] in _QUALIFIERS or words[-1].isdigit()):
        words.pop()
    parts = [value[start:end] for start, end, _ in tokens(value)]
    if re.match(r'\{\s*"', value):
        with suppress(ValueError, RecursionError):
            for field in _fields(name, json.loads(value)):
                parts += secret_parts(*field, in_file=in_file)
    elif "://" in value or "@tcp(" in value or re.search(r"[;, ]\w[\w ]{0,40}=[^=]", value):
        parts += _parts_of_address(words, value)
    else:
        parts += _parts_by_name(words, value, in_file)
    return [part for part in dict.fromkeys(parts) if _is_telling(part)]


def printed_variables(text: str) -> Iterator[Span]:
    """Find the random secrets in a listing of some other environment, such as a container's."""
    for match in _PRINTED.finditer(text):
        for part in secret_parts(match[1], match[2], in_file=False) if is_random(match[2]) else ():
            if is_random(part) and (start := text.find(part, *match.span(2))) >= 0:
                yield start, start + len(part), "secret"


def _parts_of_address(words: list[str], value: str) -> Iterator[str]:
    """Yield the credentials in a URL or a connection string."""
    for user, password in _LOGIN.findall(value):
        if password:
            yield password
        if is_random(user, 20 if password else 16):
            yield user
    for parameter in _PARAMETER.finditer(value):
        if parameter[1].lower() != "key" or len(parameter[2]) >= 16:  # a short one may be a sort key
            yield parameter[2]
    is_named_a_hook = not {"WEBHOOK", "HOOK", "RPC", "PING"}.isdisjoint(words)
    if is_named_a_hook or re.search(r"hooks?[./]|/v\d/[\w-]+$", value):
        yield from (part for part in value.partition("?")[0].split("/")[3:] if is_random(part, 20))
    if words[-1].endswith(_PASSWORD_ENDINGS) and "://" not in value:  # it only looked like one
        yield value


def _parts_by_name(words: list[str], value: str, in_file: bool) -> list[str]:
    last = words[-1].rstrip("0123456789")
    is_password = last.endswith(_PASSWORD_ENDINGS) or last in _PASSWORD_WORDS
    if _FILE_NAME.fullmatch(value) and not (value[0] == "/" and is_random(value) and "." not in value):
        return []
    if is_password or words[-2:] == ["PASSWORD", "HASH"]:
        return [value]
    if not _PUBLIC_WORDS.isdisjoint(words) or _IDENTIFIER.fullmatch(value):
        return []
    is_label = words[-1] in _LABELS and words[-2:] != ["SECRET", "ID"]
    if last.endswith(_KEY_ENDINGS) or last in _KEY_WORDS or ("SECRET" in words and not is_label):
        value = re.sub(r"(?i)^(bearer|basic|token) ", "", value)
        if listed := [part for part in re.split(r", ?", value) if part != value and is_random(part)]:
            return listed
        is_sure = last.endswith(_KEY_ENDINGS) and not _SURE_WORDS.isdisjoint(words[-2:])
        is_long = len(value) >= 16 and (is_sure or not _SLUG.fullmatch(value))
        return [value] if is_long or is_random(value, 12) else []
    if not in_file or is_label or not {"CERT", "CRT", "CERTIFICATE"}.isdisjoint(words):
        return []
    if re.search(r"sha\d+[:-]|^ssh-|^arn:|\.[a-z]{2,}$", value):  # a digest, a public key or a host
        return []
    return [run for run in re.findall(r"[\w+/-]+=*", value) if is_random(run, 20)]


def _is_telling(value: str) -> bool:
    """Say whether a value is a real one, and long enough not to turn up by chance."""
    is_mixed = re.search("[A-Za-z]", value) and re.search(r"\d", value)
    is_blank = is_placeholder(value) or _BLANK.search(value) or value.lower() in _DEFAULTS
    return len(value) >= (6 if is_mixed else 8) and not is_blank


def is_random(text: str, length: int = 16) -> bool:
    """Say whether a text has a run that long which is hex, or often changes between cases and digits."""
    if re.fullmatch(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", text):
        return True
    for run in re.findall(rf"[A-Za-z0-9+/_-]{{{length},}}", text):
        if re.search(rf"[0-9a-fA-F]{{{max(length, 16)}}}", run):
            return True
        # Words, versions and sizes make short parts, as in Llama-4-Scout-17B.
        body = "".join(part for part in re.split("[_-]", run) if len(part) > 8 or not _is_word(part))
        changes = len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+", body))
        if len(body) >= length and changes >= len(body) / 4 and re.search(r"\d|[A-Z]{2}", body):
            return True
    return False


def _is_word(part: str) -> bool:
    return re.fullmatch(r"([A-Z]?[a-z]*|[A-Z]*)\d*[A-Za-z]?", part) is not None

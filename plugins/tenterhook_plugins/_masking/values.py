"""Whether a name and its value read as a secret, or as code, a label or a blank to fill in."""

import re

# How a name ends, in lower case, and the kind of its value.
ENDINGS = {
    **dict.fromkeys(("password", "passwd", "passphrase", "pass", "pwd"), "password"),
    **dict.fromkeys(("secret", "token", "key", "key_base", "auth", "authorization"), "secret"),
}
# What may follow an ending, as in privateKeyB64.
ENCODINGS = tuple(joint + word for joint in ("_", "-", "") for word in ("b64", "base64", "hex", "pem"))
# These endings have other meanings, such as a parser's token, unless one of these words comes first.
_SURE_AFTER = {
    "key": "api secret",
    "token": "access refresh auth api session bearer",
    "pass": "db smtp mail admin user auth root mysql redis postgres ftp proxy key store",
    "auth": "",
    "authorization": "",
}
_SECRET_KEYS = ("api", "secret", "access", "private", "account", "signing", "encryption", "master")
_CURSORS = ("page", "next", "continuation", "pagination", "sync", "client", "idempotency")
_STAND_IN = (
    r"\$(?:[a-z_]+|[A-Z_][A-Z0-9_]*|\d|[({].*)|[#%]?\{.*\}|<.*>|%(?:\(\w+\))?s|%\w+%|[*x•…]+|.{0,8}\.\.\."
    r"|true|false|null|none|None|string|\[(?:REDACTED|MASKED):[a-z-]+\]"
)
# Lock files give versions to packages with names like "@inquirer/password" and "registry-auth-token".
_VERSION = (
    r"(?:npm:|workspace:)?(?:(?:[\^~]|[<>=]=? ?)\d+(?:\.|$| )|v?\d{1,4}\.\d{1,4}\.\d{1,4}(?:$|[-+( ])|\*$)"
)
_CODE = r"[(\[{]|\):?$|,\w+:|^[A-Za-z_$][\w$]*\??\.[A-Za-z_]|^[a-z]+_[a-z0-9_]+$|^password\d$"
_WORD = r"[A-Za-z_]\w{0,60}+"
_ATTRIBUTES = rf"(?>\.{_WORD}){{1,8}}+"
_ARGUMENT_END = r"(?:\)|,(?:\s|\\n|\Z))"
# Stricter than _CODE, since in a line of a .env file a password may hold any of these signs.
_EXPRESSION = (
    rf"""{_WORD}(?:{_ATTRIBUTES})?(?:[(\[]\\{{0,7}}["']\w|\(\)|[(\[][A-Za-z_.]{{1,60}}+[)\]]{_ARGUMENT_END})"""
    rf"|{_WORD}{_ATTRIBUTES}{_ARGUMENT_END}"
    rf"|(?:os|self|settings|config|process|args){_ATTRIBUTES}(?:[\s;(\[]|\\n|\Z)"
)


def kind_of_field(name: str, value: str) -> str | None:
    """What kind of secret a JSON field holds, if any."""
    name = next((name[: -len(each)] for each in ENCODINGS if name.lower().endswith(each)), name)
    ending = next((ending for ending in ENDINGS if name.lower().endswith(ending)), None)
    if ending is None or (sure := sureness(name, ending)) is None:
        return None
    if ending == "authorization" and (length := scheme_length(value)):
        value, sure = value[length:], True
    return ENDINGS[ending] if is_secret(value, ending, sure=sure, is_data=True) else None


def sureness(name: str, ending: str) -> bool | None:
    """True if such a name is a secret's, False if it may be, and None if it is not."""
    before = name[: -len(ending)].lower().rstrip("_-")
    if ending == "pwd":  # alone it is the working directory, except in a connection string
        return True if name[-4:-3] in ("_", ";") else None
    if ending == "pass" and not (name[-5:-4] == "_" or before.endswith(tuple(_SURE_AFTER[ending].split()))):
        return None  # bypass, renderPass
    if ending == "key" and not before.endswith(_SECRET_KEYS):
        return None
    if ending == "token" and before.endswith(_CURSORS):
        return None
    return ending not in _SURE_AFTER or before.endswith(tuple(_SURE_AFTER[ending].split()))


def scheme_length(header: str) -> int:
    """How much of an Authorization header's value comes before the credential."""
    return next((len(word) for word in ("bearer ", "basic ", "token ") if header.lower().startswith(word)), 0)


def is_secret(value: str, ending: str, *, sure: bool, is_data: bool) -> bool:
    """In data, any value under a sure name is a secret. Elsewhere it must also look like one."""
    if is_stand_in(value) or re.match(_VERSION, value):
        return False
    if sure and is_data:
        is_label = value[0].isupper() and (" " in value or value == ending.title())
        is_variable = "_" in value and value.isupper() and value.replace("_", "").isalpha()
        is_switch = len(value) <= 2 and value.lstrip("-").isdigit()
        return not (is_switch or ((is_label or is_variable) and ending in value.lower()))
    shortest = 6 if sure and ENDINGS[ending] == "password" else 12 if is_data else 16
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    is_place = "://" in value or value.startswith(
        ("~/", "./", "/home/", "/Users/", "/etc/", "/run/", "/var/")
    )
    return len(value) >= shortest and is_mixed and " " not in value and not is_place


def is_plain_password(value: str) -> bool:
    """Whether a literal is a password although it has no digit: it is no sentence, type or field name."""
    return len(value) >= 6 and not re.search(
        r"(?i)[\s|`]|pass|pwd|(?:str|string|bytes)$|boolean|undefined|optional", value
    )


def is_stand_in(value: str) -> bool:
    """A reference to a secret, or a blank to fill in."""
    return not value.strip() or re.fullmatch(_STAND_IN, value) is not None


def is_code(value: str, ending: str) -> bool:
    """Whether an unquoted value reads as an expression, or as a name such as `Ed25519PrivateKey`."""
    is_name = ENDINGS[ending] != "password" and value.isidentifier() and ending in value.lower()
    return is_name or re.search(_CODE, value) is not None


def is_expression(text: str, start: int, name: str) -> bool:
    """Whether what follows `NAME=` is surely source code, such as a keyword argument."""
    passed_on = text.startswith((f"{name},", f"{name})", f"{name.lower()},", f"{name.lower()})"), start)
    return passed_on or re.compile(_EXPRESSION).match(text, start) is not None

"""Finds the secrets that only their place gives away: a value under a name, or a password in a URL."""

import re
from collections.abc import Iterator

from .tokens import PLACEHOLDER_NAME, Span

# How a name ends, in lower case, and the kind of its value.
_ENDINGS = {
    **dict.fromkeys(("password", "passwd", "passphrase", "pass", "pwd"), "password"),
    **dict.fromkeys(("secret", "token", "key", "key_base", "auth", "authorization"), "secret"),
}
# What may follow an ending, as in privateKeyB64.
_ENCODINGS = tuple(joint + word for joint in ("_", "-", "") for word in ("b64", "base64", "hex", "pem"))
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
_PLACEHOLDER = (
    r"\$(?:[a-z_]+|[A-Z_][A-Z0-9_]*|\d|[({].*)|[#%]?\{.*\}|<.*>|%(?:\(\w+\))?s|%\w+%|[*x•…]+|.{0,8}\.\.\."
    rf"|true|false|null|none|None|string|\[(?:REDACTED|MASKED|LEAKED):{PLACEHOLDER_NAME}\]"
)
# Lock files give versions to packages with names like "@inquirer/password" and "registry-auth-token".
_VERSION = (
    r"(?:npm:|workspace:)?(?:(?:[\^~]|[<>=]=? ?)\d+(?:\.|$| )|v?\d{1,4}\.\d{1,4}\.\d{1,4}(?:$|[-+( ])|\*$)"
)
# A form's validation rules, and its label in other languages.
_NO_VALUE = (
    r"(?:required|nullable|sometimes|string|confirmed)(?:\|[\w:,.]{1,80})+|required|hashed"
    r"|Passwort|Kennwort|Contraseña|Senha|Wachtwoord|Lösenord|Hasło|Heslo|Mot de passe|Пароль|密码|パスワード"
)
_GENERIC_TYPE = r"^[A-Z][\w:]*<[\w&']"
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

_REACH = 400  # how far from a name its value may start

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

_SIGNS = ('"', "'", "\\", "=", ":", " ", "\t")
_FIELD_ENDS = ('"', "'", "\\", ",", " ", "\t", "\r", "\n")
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
_LONG_VALUE = 200  # a longer one is never searched again for names, which would take quadratic time
# These are bounded, or else certain to match, for the same reason.
_SEPARATOR = r"""(\\{0,7}["'])?([ \t]{0,40}(?:=>|:=|[:=])\s{0,40}| )(\\{0,7}["'])?"""
_BARE = r"""(?>[^\s\0"'`\\%s]|\\(?![\\nrt"']))*+"""
_URL_PASSWORD = r"""://[^\s:/"'<>\\]{0,256}+:((?>[^\s/"<>\\@]*+@)++)"""
# After "password": the rest of an XML tag, of PHP's define('DB_PASSWORD', and of SQL's PASSWORD.
_ELEMENT = r">([^<>\s][^<>\n]{0,200}+)<\\?/"
_ARGUMENT = rf"{_QUOTE},[ \t]{{0,8}}({_QUOTE})"
_SQL_WORDS = r"PASSWORD|IDENTIFIED(?: WITH \w{1,40})? BY|identified by|(?:with|login|encrypted) password"
_SQL_PASSWORD = rf"(?:{_SQL_WORDS})[ (]'([^'\n]{{1,200}}+)'"
_STOCK_LOGIN = r"://(?:(postgres|guest|root|admin|test):\1|user(?:name)?:pass(?:word)?)@\Z"
_CURL_PASSWORD = r""" (?:-u ?|--user[ =])["']?[^\s:"']{0,256}+:([^\s"'\\]++)"""


def named_secrets(text: str) -> Iterator[Span]:
    yield from _logins(text)
    lower = text.replace("İ", "I").lower()  # the one letter whose lower case is longer
    for ending, kind in _ENDINGS.items():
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
            if not is_placeholder(match[1][:-1]) and not re.match(_STOCK_LOGIN, match[0]):
                yield match.start(1), match.end(1) - 1, "password"
    if any(cue in text for cue in ("PASSWORD '", "PASSWORD('", "password '", " BY '", " by '")):
        for match in re.finditer(_SQL_PASSWORD, text):
            if not is_placeholder(match[1]):
                yield *match.span(1), "password"
    if "curl " in text and (" -u" in text or " --user" in text):
        for match in re.finditer(_CURL_PASSWORD, text):
            if "curl " in text[max(0, match.start() - 500) : match.end()] and not is_placeholder(match[1]):
                yield *match.span(1), "password"


def _value_of(text: str, lower: str, position: int, ending: str) -> tuple[int, int, bool] | None:
    """Return where the value of the name that ends at `position` lies, and whether it is a secret."""
    behind = text[max(0, position - 60) : position]
    if lower.startswith(_ENCODINGS, position):
        position += next(len(each) for each in _ENCODINGS if lower.startswith(each, position))
    if text.startswith(_SIGNS, position) and (value := _value_after(text, behind, position, ending)):
        return value
    if text.startswith((">", "'", '"', "\\"), position) and (
        value := _value_in_markup(text, behind, position, ending)
    ):
        return value
    is_field = position == len(text) or text.startswith(_FIELD_ENDS, position)
    if is_field and "value" in lower[max(0, position - _REACH) : position + _REACH]:
        return _paired_secret(text, position)
    return None


def _value_after(text: str, behind: str, position: int, ending: str) -> tuple[int, int, bool] | None:
    if (sure := _is_secret_name(behind, ending)) is None:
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
    if ending == "authorization" and (length := _scheme_length(text[start : start + 7])):
        start, sure = start + length, True
    in_query = sign == "=" and lead.endswith(("?", "&", ";"))
    if quote:
        value = _up_to_quote(text, start, quote)
    else:
        stops = "&;<>)" if in_query else r",;)}\]" if closing else ""
        value = _matched(_BARE % stops, text, start).rstrip(",;")
    if closing:  # JSON, unless it is JavaScript's a ? "password" : "text"
        is_data = ":" in sign and bool(quote or value.isdigit()) and not lead.rstrip("\"'\\ ").endswith("?")
    elif sign == " ":  # prose about a flag has a plain word after it
        is_data = bool(quote) or not value.isalpha()
    else:
        is_variable = name.isupper() and (bool(quote) or not _is_expression(text, start, name))
        is_data = sign == "=" and (is_variable or is_flag or (in_query and not _is_code(value, ending)))
    end = start + len(value)
    is_literal = is_data or bool(quote) or not _is_code(value, ending)
    if is_literal and not closing and _ENDINGS[ending] == "password":
        is_yaml = sign.startswith(": ") and (end == len(text) or text.startswith(("\n", "\r", "\\n"), end))
        is_data = is_data or (bool(quote or is_yaml) and _is_plain_password(value))
    return start, end, is_literal and _is_secret(value, ending, sure=sure, is_data=is_data)


def _value_in_markup(text: str, behind: str, position: int, ending: str) -> tuple[int, int, bool] | None:
    """Find the value in `<password>X</password>` or `define('DB_PASSWORD', 'X')`."""
    lead = behind.rstrip(_NAME_CHARACTERS + ":")
    if lead.endswith("<") and (element := re.compile(_ELEMENT).match(text, position)):
        start, value = element.start(1), element[1].rstrip()
    elif "define" in lead[-12:] and (argument := re.compile(_ARGUMENT).match(text, position)):
        start, value = argument.end(), _up_to_quote(text, argument.end(), argument[1])
    else:
        return None
    sure = _is_secret_name(behind, ending)
    return start, start + len(value), sure is not None and _is_secret(value, ending, sure=sure, is_data=True)


def _up_to_quote(text: str, start: int, quote: str) -> str:
    """Return a quoted value. In JSON within JSON a quote has backslashes, and an escaped one has more."""
    depth, mark = len(quote), quote[-1]
    escape = rf"\\{{{2 * depth}}}|\\{{{2 * depth - 1}}}{mark}|\\{{1,{depth}}}+(?![{mark}\n])"
    return _matched(rf"(?>[^{mark}\\\n]++|{escape})*+", text, start)


def _matched(pattern: str, text: str, start: int) -> str:
    match = re.compile(pattern).match(text, start)
    return match[0] if match else ""


# Whether a name and its value read as a secret, or as code, a label or a blank to fill in


def kind_of_field(name: str, value: str) -> str | None:
    """Return the kind of secret that a JSON field holds, if any."""
    name = next((name[: -len(each)] for each in _ENCODINGS if name.lower().endswith(each)), name)
    ending = next((ending for ending in _ENDINGS if name.lower().endswith(ending)), None)
    if ending is None or (sure := _is_secret_name(name, ending)) is None:
        return None
    if ending == "authorization" and (length := _scheme_length(value)):
        value, sure = value[length:], True
    return _ENDINGS[ending] if _is_secret(value, ending, sure=sure, is_data=True) else None


def _is_secret_name(name: str, ending: str) -> bool | None:
    """Return True if such a name is a secret's, False if it may be, and None if it is not."""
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


def _scheme_length(header: str) -> int:
    """Return how much of an Authorization header's value comes before the credential."""
    return next((len(word) for word in ("bearer ", "basic ", "token ") if header.lower().startswith(word)), 0)


def _is_secret(value: str, ending: str, *, sure: bool, is_data: bool) -> bool:
    """Judge a value. In data, any value under a sure name is a secret; elsewhere it must look like one."""
    if is_placeholder(value) or re.match(_VERSION, value) or re.fullmatch(_NO_VALUE, value):
        return False
    if sure and is_data:
        is_label = value[0].isupper() and (" " in value or value == ending.title())
        is_variable = "_" in value and value.isupper() and value.replace("_", "").isalpha()
        is_switch = len(value) <= 2 and value.lstrip("-").isdigit()
        return not (is_switch or ((is_label or is_variable) and ending in value.lower()))
    shortest = 6 if sure and _ENDINGS[ending] == "password" else 12 if is_data else 16
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    is_place = "://" in value or value.startswith(
        ("~/", "./", "/home/", "/Users/", "/etc/", "/run/", "/var/")
    )
    return len(value) >= shortest and is_mixed and " " not in value and not is_place


def _is_plain_password(value: str) -> bool:
    """Say whether a literal without a digit is a password, and no sentence, type or field name."""
    return len(value) >= 6 and not re.search(
        r"(?i)[\s|`]|pass|pwd|(?:str|string|bytes)$|boolean|undefined|optional", value
    )


def is_placeholder(value: str) -> bool:
    """Say whether a value is a reference to a secret, or a blank to fill in."""
    return not value.strip() or re.fullmatch(_PLACEHOLDER, value) is not None


def _is_code(value: str, ending: str) -> bool:
    """Say whether an unquoted value reads as an expression, or as a name such as `Ed25519PrivateKey`."""
    is_name = _ENDINGS[ending] != "password" and value.isidentifier() and ending in value.lower()
    return is_name or re.search(f"{_CODE}|{_GENERIC_TYPE}", value) is not None


def _is_expression(text: str, start: int, name: str) -> bool:
    """Say whether what follows `NAME=` is surely source code, such as a keyword argument."""
    passed_on = text.startswith((f"{name},", f"{name})", f"{name.lower()},", f"{name.lower()})"), start)
    return passed_on or re.compile(_EXPRESSION).match(text, start) is not None


# A name and its value in two fields side by side, as Kubernetes, ECS and Terraform list variables


def _paired_secret(text: str, position: int) -> tuple[int, int, bool] | None:
    """If a name field ends at `position`, return where its value lies and whether that is a secret."""
    behind = max(0, position - _REACH)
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
        return _up_to_quote(text, field.end(), field["quote"])
    return _matched(_PLAIN, text, field.end()).rstrip()

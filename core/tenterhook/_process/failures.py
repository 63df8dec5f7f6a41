"""The log of the last failures in hook processes, whose tracebacks a client has no place for."""

import re

from tenterhook._process import handover

MAX_MESSAGE_LENGTH = 1000
_PLAIN = r"""[("'`\[]*(?:[A-Z]?[a-z]{1,15}(?:[_'-][a-z]{1,15})?|[A-Z]{1,5}|\d{1,3}|)[)"'`\].,:;?!]*"""
_NAMES_A_SECRET = r"(?i)pass|pwd|secret|token|key|credential|auth|bearer|cookie|login"


def record(activity: str, error: BaseException, *, with_message: bool = True) -> None:
    """Keep where it was raised, but no line of source and no value."""
    import traceback

    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    lines = []
    for each in chain:
        lines.append("Traceback (most recent call last):" if each is error else "which followed:")
        for frame, number in list(traceback.walk_tb(each.__traceback__))[-30:]:
            lines.append(f'  File "{frame.f_code.co_filename}", line {number}, in {frame.f_code.co_name}')
        lines.append(f"{type(each).__name__}: {_masked(_message(each)) if with_message else '***'}")
    handover.log(f"{type(error).__name__} while {activity}", lines)


def _message(error: BaseException) -> str:
    try:
        return str(error)[:MAX_MESSAGE_LENGTH]
    except Exception:
        return ""


def _masked(message: str) -> str:
    """Only short, ordinary words are kept, and none after a word such as "password"."""
    kept = []
    for word in message.split():
        kept.append(word if re.fullmatch(_PLAIN, word) else "***")
        if re.search(_NAMES_A_SECRET, word):
            kept.append("***")
            break
    return re.sub(r"\*\*\*(?: \*\*\*)+", "***", " ".join(kept))

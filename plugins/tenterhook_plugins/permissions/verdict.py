"""Pick the strictest findings and put them into words."""

from __future__ import annotations

from tenterhook.shell import DOWNLOAD, UNKNOWN

from .finding import Finding
from .loss import loss_by
from .rules import FIXED_RULES, LEVELS, RULES

MEANINGS = {rule: meaning for rule, (_, meaning) in (RULES | FIXED_RULES).items()}
MOST_SHOWN = 5
LONGEST_PART, LONGEST_CAUSE = 200, 280
HAND_OVER = (
    "Do not try another spelling or another way to the same effect. "
    "Tell the user what you wanted to do and why, and leave it to them."
)
RETRY = {"limit": "Split it into smaller calls.", "malformed": "Correct the call."}


class Verdict:
    def __init__(self, findings: list[Finding], levels: dict[str, str]) -> None:
        def level_of(finding: Finding) -> str:
            return "ask" if finding.guessed else levels[finding.rule]

        self.level = min(map(level_of, findings), key=LEVELS.index)
        order = list(MEANINGS)
        strictest = [finding for finding in findings if level_of(finding) == self.level]
        self.findings = sorted(strictest, key=lambda finding: (order.index(finding.rule), -finding.weight))

    def reason(self) -> str:
        # An approval covers the whole call, so the person is shown more than the first finding.
        distinct: dict[tuple[str, str], Finding] = {}
        for finding in self.findings:
            # Of the rules that one path breaks, the first says enough.
            subject = finding.access.real if finding.access and finding.rule in RULES else finding.rule
            distinct.setdefault((finding.part, subject), finding)
        shown = list(distinct.values())[:MOST_SHOWN]
        causes: dict[str, list[str]] = {}
        for finding in shown:
            guess = " may run its arguments as a command, and then" if finding.guessed else ""
            head = f"[{finding.rule}] `{one_line(finding.part)}`{guess}"
            causes.setdefault(head, []).append(_cause(finding))
        sentences = [f"{head} {', and '.join(each)}" for head, each in causes.items()]
        if len(distinct) > MOST_SHOWN:
            sentences.append(f"and {len(distinct) - MOST_SHOWN:,} more")
        reason = " ".join(["; ".join(sentences) + ".", *self._advice(shown)])
        return f"Permission denied by deny list: {reason}" if self.level == "block" else reason

    def _advice(self, shown: list[Finding]) -> list[str]:
        """A team's message replaces our advice on that part of the call, unless it breaks a rule too."""
        messages = list(dict.fromkeys(finding.message for finding in self.findings if finding.message))
        answered = {finding.part for finding in self.findings if finding.message}
        ours = [finding for finding in shown if finding.rule in RULES or finding.part not in answered]
        safe_ways = list(
            dict.fromkeys(one_line(each.instead, LONGEST_CAUSE) for each in ours if each.instead)
        )
        if self.level != "block" or not ours:
            return messages + safe_ways
        if ours[0].rule in RETRY:
            return [*messages, RETRY[ours[0].rule]]
        offered = messages + safe_ways
        return [*offered, HAND_OVER.replace("Do not", "Otherwise, do not") if offered else HAND_OVER]


def _cause(finding: Finding) -> str:
    cause = finding.cause or MEANINGS[finding.rule]
    notes = [finding.lost or (loss_by(finding.access) if finding.access else "")]
    if finding.access and not finding.access.expected:
        notes.insert(0, "if a cd before it fails")
    note = "; ".join(filter(None, notes))
    return one_line(cause, LONGEST_CAUSE) + (f" ({one_line(note)})" if note else "")


def one_line(text: str, longest: int = LONGEST_PART) -> str:
    """Short, and with control characters spelt out."""
    if len(text) > longest:
        text = f"{text[: longest // 2]} … {text[-longest // 2 :]}"
    text = text.replace(UNKNOWN, "…").replace(DOWNLOAD, "…")
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)

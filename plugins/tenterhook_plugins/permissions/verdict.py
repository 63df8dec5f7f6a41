"""Picks the strictest findings and words them."""

from __future__ import annotations

from dataclasses import replace

from tenterhook.shell import DOWNLOAD, UNKNOWN

from .rules import FIXED_RULES, LEVELS, RULES, RuleFinding

MEANINGS = {rule: meaning for rule, (_, meaning) in (RULES | FIXED_RULES).items()}
MAX_FINDINGS_SHOWN = 5
MAX_PART_LENGTH = 200
MAX_CAUSE_LENGTH = 280
HAND_OVER = (
    "Do not try another spelling or another way to the same effect. "
    "Tell the user what you wanted to do and why, and leave it to them."
)
USE_GIT_RM = "`git rm` is safer: it deletes only what git can bring back."
RETRY = {"limit": "Split it into smaller calls.", "malformed": "Correct the call."}


class Verdict:
    """The strictest level among some findings, and those that have it, with the worst first."""

    def __init__(self, findings: list[RuleFinding], levels: dict[str, str]) -> None:
        def level_of(finding: RuleFinding) -> str:
            return "ask" if finding.guessed else levels[finding.rule]

        self.level = min(map(level_of, findings), key=LEVELS.index)
        order = list(MEANINGS)
        strictest = [finding for finding in findings if level_of(finding) == self.level]
        self.findings = sorted(strictest, key=lambda finding: (order.index(finding.rule), -finding.weight))

    def reason(self) -> str:
        # An approval covers the whole call, so the person is shown more than the first finding.
        distinct: dict[tuple[str, str], RuleFinding] = {}
        for finding in self.findings:
            # Of the rules that one path breaks, the first says enough.
            subject = finding.access.real if finding.access and finding.rule in RULES else finding.rule
            distinct.setdefault((finding.part, subject), finding)
        shown = [_with_cost(finding) for finding in list(distinct.values())[:MAX_FINDINGS_SHOWN]]
        causes: dict[str, list[str]] = {}
        for finding in shown:
            guess = " may run its arguments as a command, and then" if finding.guessed else ""
            head = f"[{finding.rule}] `{one_line(finding.part)}`{guess}"
            causes.setdefault(head, []).append(_cause(finding))
        sentences = [f"{head} {', and '.join(each)}" for head, each in causes.items()]
        if len(distinct) > MAX_FINDINGS_SHOWN:
            sentences.append(f"and {len(distinct) - MAX_FINDINGS_SHOWN:,} more")
        reason = " ".join(["; ".join(sentences) + ".", *self._advice(shown)])
        return f"Permission denied by deny list: {reason}" if self.level == "block" else reason

    def _advice(self, shown: list[RuleFinding]) -> list[str]:
        """List the sentences that say what to do instead.

        A team's message replaces our advice on that part of the call, unless it breaks a rule too.
        """
        messages = list(dict.fromkeys(finding.message for finding in self.findings if finding.message))
        answered = {finding.part for finding in self.findings if finding.message}
        ours = [finding for finding in shown if finding.rule in RULES or finding.part not in answered]
        safe_ways = list(
            dict.fromkeys(one_line(each.instead, MAX_CAUSE_LENGTH) for each in ours if each.instead)
        )
        if self.level != "block" or not ours:
            return messages + safe_ways
        if ours[0].rule in RETRY:
            return [*messages, RETRY[ours[0].rule]]
        offered = messages + safe_ways
        return [*offered, HAND_OVER.replace("Do not", "Otherwise, do not") if offered else HAND_OVER]


def _cause(finding: RuleFinding) -> str:
    cause = finding.cause or MEANINGS[finding.rule]
    notes = [finding.lost]
    if finding.access and not finding.access.expected:
        notes.insert(0, "if a cd before it fails")
    note = "; ".join(filter(None, notes))
    return one_line(cause, MAX_CAUSE_LENGTH) + (f" ({one_line(note)})" if note else "")


def _with_cost(finding: RuleFinding) -> RuleFinding:
    """Add what a deletion would cost, which takes a look at the disk and at git."""
    if finding.lost or finding.access is None or finding.access.action != "delete":
        return finding
    from . import losses  # late, as most calls destroy nothing

    cost = losses.cost(finding.access)
    offers_git_rm = cost == losses.COMMITTED and finding.rule in ("delete", "delete-file")
    return replace(finding, lost=cost, instead=USE_GIT_RM if offers_git_rm else finding.instead)


def one_line(text: str, max_length: int = MAX_PART_LENGTH) -> str:
    """Shorten text, and spell out its control characters."""
    if len(text) > max_length:
        text = f"{text[: max_length // 2]} … {text[-max_length // 2 :]}"
    text = text.replace(UNKNOWN, "…").replace(DOWNLOAD, "…")
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)

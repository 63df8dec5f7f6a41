"""Pick the strictest findings and put them into words."""

from tenterhook.shell._values import readable

from .rules import FIXED_RULES, LEVELS, RULES, Finding

MEANINGS = {rule: meaning for rule, (_, meaning) in (RULES | FIXED_RULES).items()}
MAX_SHOWN = 5
MAX_QUOTED = 200
HAND_OVER = (
    "Do not try another spelling or another way to the same effect. "
    "Tell the user what you wanted to do and why, and leave it to them."
)
RETRY = {"limit": "Split it into smaller calls.", "malformed": "Correct the call."}


class Verdict:
    def __init__(self, findings: list[Finding], levels: dict[str, str]) -> None:
        self.level = min((levels[finding.rule] for finding in findings), key=LEVELS.index)
        order = list(MEANINGS)
        by_part: dict[str, Finding] = {}
        for finding in sorted(findings, key=lambda finding: order.index(finding.rule)):
            if levels[finding.rule] == self.level:
                by_part.setdefault(finding.part, finding)
        self.findings = list(by_part.values())

    def reason(self) -> str:
        # An approval covers the whole call, so the person is shown more than the first finding.
        sentences = [_sentence(finding) for finding in self.findings[:MAX_SHOWN]]
        if len(self.findings) > MAX_SHOWN:
            sentences.append(f"and {len(self.findings) - MAX_SHOWN:,} more")
        reason = "; ".join(sentences)
        if self.level == "block":
            return f"Permission denied by deny list: {reason}. {RETRY.get(self.findings[0].rule, HAND_OVER)}"
        return reason

    def how_to_change(self) -> str:
        """For the person alone: a model is never told how to switch a rule off."""
        rule = self.findings[0].rule
        if rule in RETRY:
            return f"No setting changes the rule {rule}."
        if rule in FIXED_RULES:
            return f"To change this, edit the {rule} list under [plugins.permissions] in your config."
        milder = LEVELS[LEVELS.index(self.level) + 1]
        rules = dict.fromkeys(finding.rule for finding in self.findings if finding.rule in RULES)
        table = ", ".join(f'{name} = "{milder}"' for name in rules)
        return f"To change this, put rules = {{{table}}} under [plugins.permissions] in your config."


def _sentence(finding: Finding) -> str:
    detail = f" ({_quote(finding.detail)})" if finding.detail else ""
    return f"[{finding.rule}] `{_quote(finding.part)}` {MEANINGS[finding.rule]}{detail}"


def _quote(text: str) -> str:
    """One short line, in which control characters are spelt out."""
    if len(text) > MAX_QUOTED:
        text = f"{text[: MAX_QUOTED // 2]} … {text[-MAX_QUOTED // 2 :]}"
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in readable(text))

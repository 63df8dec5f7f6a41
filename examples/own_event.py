"""A plugin declares an event of its own, and other plugins guard it as they would a tool call."""

from tenterhook import Event, Hooks, hookimpl, hookspec


class PreSendEmail(Event):
    to: str
    text: str = ""


class EmailSpecs:
    @hookspec(role="rewrite", on=PreSendEmail, field="text")
    def rewrite_email(self, event):
        """A string replaces the text. A failure stops the email."""

    @hookspec(firstresult=True, role="gate", on=PreSendEmail, asks=True)
    def pre_send_email(self, event):
        """The first result stops the email. So does a failure."""


class Email:
    tenterhook_hookspecs = EmailSpecs


class Policy:
    @hookimpl
    def rewrite_email(self, event):
        return f"{event.text} (Written by an assistant.)"

    @hookimpl
    def pre_send_email(self, event):
        if event.to.startswith("everyone@"):
            return "Don't write to everyone."
        if not event.to.endswith("@example.com"):
            event.ask("this leaves the company")
        return None


hooks = Hooks([Email, Policy])
for address in ("support@example.com", "everyone@example.com", "support@example.org"):
    outcome = hooks.dispatch(PreSendEmail(to=address, text="The build is fixed."))
    print(f"{address}: {outcome.decision}: {outcome.reason if outcome.blocked else outcome.text}")

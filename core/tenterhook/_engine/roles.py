"""What a hook's result means, and what its failure does. A hookspec names one of these roles."""

from typing import Literal

from tenterhook._errors import suggest
from tenterhook._model.events import Event
from tenterhook._model.record import Record, field_types

RoleName = Literal["rewrite", "filter", "gate", "review", "listen", "observe", "collect"]


class Role(Record):
    name: str
    failure: Literal["blocks", "withholds", "is reported"] = "is reported"
    rewrites: bool = False
    """A result replaces a field of the event, and the next hookimpl sees it."""
    refuses: bool = False
    """A result may be a `Block`."""

    @property
    def firstresult(self) -> bool:
        return self.refuses and not self.rewrites

    @property
    def guards(self) -> bool:
        """A plugin that cannot load counts as failing here."""
        return self.failure != "is reported"

    @property
    def decides(self) -> bool:
        """It can change what the agent does or reads, so switching it off needs trust."""
        return self.rewrites or self.refuses


# In the order in which an event meets them.
ROLES = {
    role.name: role
    for role in (
        Role(name="rewrite", failure="blocks", rewrites=True, refuses=True),
        Role(name="filter", failure="withholds", rewrites=True),
        Role(name="gate", failure="blocks", refuses=True),
        Role(name="review", refuses=True),
        Role(name="listen"),
        Role(name="observe"),
        Role(name="collect"),
    )
}
# What an outcome can hand back to the host.
REWRITABLE = ("tool_input", "output", "prompt", "text")


class Meaning:
    """What `@hookspec` says beyond pluggy's options."""

    def __init__(self, role: str, on: type[Event] | None, field: str | None, asks: bool) -> None:
        if role not in ROLES:
            raise TypeError(f"There is no role {role!r}. {suggest(role, ROLES)}")
        self.role, self.on, self.field, self.asks = ROLES[role], on, field, asks
        if on is None and role in ("listen", "collect"):
            return
        if not (isinstance(on, type) and issubclass(on, Event)):
            raise TypeError(f"A hook with role={role!r} needs on=, a subclass of Event, not {on!r}.")
        fields = [name for name in REWRITABLE if name in field_types(on)]
        if field not in (fields if self.role.rewrites else [None]):
            raise TypeError(
                f"field= goes with the roles 'rewrite' and 'filter', and names a field of {on.__name__} "
                f"that is one of: {', '.join(REWRITABLE)}."
            )
        if asks and self.role.failure != "blocks":
            raise TypeError("Only a hook with the role 'gate' or 'rewrite' can ask.")

    def takes(self, kind: type[Event]) -> bool:
        return self.on is not None and issubclass(kind, self.on)


def meaning_of(function: object) -> Meaning | None:
    """None for a plain pluggy hookspec."""
    meaning: Meaning | None = getattr(function, "tenterhook_meaning", None)
    return meaning

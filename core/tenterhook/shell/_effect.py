"""What a program does to one of its arguments, before we know the folder that it runs in."""

from __future__ import annotations

from tenterhook.shell._values import Value


class Effect:
    """`action` is that of an `Access`.

    `change` is what is known of the new content: `("replace", text)`, `("append", text)`, `("script", text)`
    for a stream editor, or `("edit", old, new, old, new...)`.
    """

    def __init__(
        self,
        action: str,
        path: Value,
        recursive: bool = False,
        change: tuple[str, ...] = (),
        follows_link: bool = True,
    ) -> None:
        self.action = action
        self.path = path
        self.recursive = recursive or path.deep
        self.change = change
        self.follows_link = follows_link and action not in ("delete", "move")

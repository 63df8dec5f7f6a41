"""Read shell scripts without running them. Shared by the built-ins.

`parser` turns text into nodes (with `words`, `outline` and `tree`). `trace` follows them (with `flow`,
`state` and `expand`) and looks through `wrappers`, giving the `calls` that the script could make.
"""

import os


def simple_commands(text: str, cwd: str = "/") -> list[list[str]] | None:
    """The words of every simple command in the script, or None when it cannot be read with confidence.

    Leading assignments and redirections are left out. A wrapper is listed, and so is the command it runs.
    Whatever only running could tell reads `…`.
    """
    # Late, since the file tools' rules import this package for `values` alone.
    from tenterhook.shell._syntax import LimitError
    from tenterhook.shell._trace import trace
    from tenterhook.shell._values import readable

    try:
        script = trace(text, cwd=cwd, home=os.path.expanduser("~"))
    except LimitError:
        return None
    return None if script.problems else [[readable(word) for word in call.words] for call in script.calls]

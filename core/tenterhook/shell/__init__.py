"""What a command line runs, reads and writes, worked out without running it.

`_parser` turns text into nodes. `_trace` follows them and looks through `_wrappers`, giving the `_calls`
that the script could make. `_effects` knows what each does to its paths, and `_script` presents it all.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from tenterhook._errors import ON_WINDOWS, TenterhookError
from tenterhook.shell._command import Command
from tenterhook.shell._globs import Glob
from tenterhook.shell._script import Access, BashScript, Script
from tenterhook.shell._values import DOWNLOAD, UNKNOWN

if sys.platform == "win32":  # its paths have no root named "/", so a walk up one would never end
    raise TenterhookError(ON_WINDOWS)

__all__ = ["DOWNLOAD", "UNKNOWN", "Access", "Command", "Glob", "Script", "parse"]


def parse(
    text: str,
    cwd: str | os.PathLike[str] = ".",
    wrappers: Sequence[str] = (),
    *,
    project_dir: str | os.PathLike[str] | None = None,
) -> Script:
    """Read a shell script. One that is malformed or past a limit is not `understood`; nothing is raised.

    :param cwd: Where it starts.
    :param wrappers: More programs that run the rest of their arguments, such as "doppler run".
    :param project_dir: Where the globs of `reads` and `writes` start. By default, `cwd`.
    """
    if isinstance(wrappers, str):
        raise TypeError(f"wrappers must be a list, as in [{wrappers!r}]")
    named = [wrapper for wrapper in wrappers if wrapper.strip()]
    return BashScript(text, os.path.abspath(cwd), os.path.abspath(project_dir or cwd), named)

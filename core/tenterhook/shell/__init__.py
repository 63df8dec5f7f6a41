"""Works out what a command line runs, reads and writes, without running it.

`cd app && sudo rm -r "$OUT" > log` passes through the stages in this order:

1. `_syntax` parses the text into a tree: a chain of two commands, the second with a redirection.
2. `_flow` walks every path through the tree, with the shell's folder and variables (`_values`).
3. `_expand` turns a command's words into arguments. What only running could tell, here `$OUT`, becomes a
   placeholder.
4. `_invocations` reads the arguments: which program runs, with which options and operands.
5. `_wrappers` finds the `rm` inside `sudo`.
6. `_trace` drives stages 3 to 5 for each simple command, and applies builtins such as `cd`. It gives a
   `Trace`: three invocations and one opened file.
7. `_effects` says that `rm -r` deletes its operands, and `_read_only` which commands change nothing.
8. `_script` and `_command` present the result to plugins, and `_globs` matches its paths.
9. `_changes` works out, if a plugin asks, what each file would hold afterwards.

The engine enters through `script_of` in `_script`, which can also `record` and `restore` the paths.
"""

import os
from collections.abc import Sequence

from tenterhook.shell._changes import Change
from tenterhook.shell._command import Command
from tenterhook.shell._globs import Glob
from tenterhook.shell._script import Access, BashScript, Script
from tenterhook.shell._values import DOWNLOAD, UNKNOWN

__all__ = ["DOWNLOAD", "UNKNOWN", "Access", "Change", "Command", "Glob", "Script", "parse"]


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

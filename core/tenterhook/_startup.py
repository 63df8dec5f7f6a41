"""Starts the `tenterhook` command, before the package has imported anything else.

Every way to run the command imports the package first. But `tenterhook hook` must block even if a dependency
is broken, should cost no more than its relay, and must import nothing from the working directory.
"""

import os
import sys


def start_if_command() -> None:
    """Call `start` if this process is `tenterhook` or `python -m tenterhook`."""
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is still looking for the module, whose name comes before its arguments
        if sys.orig_argv[-len(sys.argv)].removeprefix("-m") != "tenterhook":
            return
        if not sys.flags.safe_path:
            _remove_from_path([os.curdir])
    elif os.path.basename(program).removesuffix(".exe") != "tenterhook":
        return
    start()


def start() -> None:
    """Make `sys.path` safe. If a client has run `tenterhook hook`, answer its event and exit."""
    # A relative entry leads into the working directory, which may be a stranger's.
    if entries := os.environ.get("PYTHONPATH"):
        _remove_from_path([entry for entry in entries.split(os.pathsep) if not os.path.isabs(entry)])

    arguments = sys.argv[1:]
    # With options before it, `hook` goes through click, which cannot be reached on Windows.
    is_hook = "hook" in (arguments if sys.platform == "win32" else arguments[:1])
    if is_hook and not os.isatty(0) and not {"-h", "--help"}.intersection(arguments):
        from tenterhook._process import handover

        handover.main(arguments[1:])


def _remove_from_path(relative: list[str]) -> None:
    try:
        folders = {os.path.abspath(entry) for entry in relative}
    except FileNotFoundError:  # the working directory is gone
        return
    folders -= {os.path.dirname(os.path.dirname(__file__)), os.path.dirname(os.__file__)}
    sys.path[:] = [folder for folder in sys.path if folder not in folders]

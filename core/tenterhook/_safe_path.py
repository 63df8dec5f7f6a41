"""Keeps the working directory, which may be a stranger's, out of the `tenterhook` command's imports.

Python runs the package's `__init__` before the command's own code, so that is where this is called.
"""

import os
import sys


def protect_command() -> None:
    """Take the working directory off `sys.path`, if this process is the command. Leave any other alone."""
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is still looking for the module, whose name comes before the arguments
        if sys.orig_argv[-len(sys.argv)] not in ("tenterhook", "-mtenterhook"):
            return
        with_working_directory = not sys.flags.safe_path
    elif os.path.basename(program) == "tenterhook":
        with_working_directory = False
    else:
        return
    entries = os.environ.get("PYTHONPATH")
    relative = [entry for entry in entries.split(os.pathsep) if not os.path.isabs(entry)] if entries else []
    try:
        unsafe = {os.path.abspath(entry) for entry in relative}
        if with_working_directory and sys.path[0] == os.getcwd():
            del sys.path[0]
    except FileNotFoundError:  # the working directory is gone
        return
    unsafe -= {os.path.dirname(os.path.dirname(__file__)), os.path.dirname(os.__file__)}
    sys.path[:] = [folder for folder in sys.path if folder not in unsafe]

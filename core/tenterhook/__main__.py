"""The `tenterhook` command."""

import gc
import sys

from tenterhook import _startup
from tenterhook._errors import ON_WINDOWS


def main() -> None:
    _startup.start()  # the package has done so already, unless the command has another name
    if sys.platform == "win32":
        sys.exit(ON_WINDOWS)
    from tenterhook.cli import main as run_command

    gc.freeze()  # or each collection, and the exit, would go through all that was imported
    run_command(prog_name="tenterhook")


if __name__ == "__main__":
    main()

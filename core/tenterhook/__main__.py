"""The `tenterhook` command."""

import os
import sys


def main() -> None:
    # A coding client starts `tenterhook hook` for every event, so it bypasses click and rich.
    if sys.argv[1:2] == ["hook"] and not ({"-h", "--help"} & set(sys.argv) or os.isatty(0)):
        from tenterhook._process.command import main as answer_hook

        answer_hook(sys.argv[2:])
    else:
        from tenterhook.cli import main as run_command

        run_command(prog_name="tenterhook")


if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # `python -m` put the working directory there, and it may be a stranger's
    main()

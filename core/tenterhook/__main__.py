"""The `tenterhook` command."""

import os
import sys


def main() -> None:
    # A relative entry in PYTHONPATH leads into the working directory, which may be a stranger's.
    if entries := os.environ.get("PYTHONPATH"):
        _forget([entry for entry in entries.split(os.pathsep) if not os.path.isabs(entry)])
    if sys.platform == "win32":
        from tenterhook._process.windows import refuse

        refuse(as_hook="hook" in sys.argv and not os.isatty(0))
    # A coding client starts `tenterhook hook` for every event, so it bypasses click and rich.
    if sys.argv[1:2] == ["hook"] and not ({"-h", "--help"} & set(sys.argv) or os.isatty(0)):
        from tenterhook._process.handover import main as answer_hook

        answer_hook(sys.argv[2:])
    else:
        from tenterhook.cli import main as run_command

        run_command(prog_name="tenterhook")


def _forget(relative: list[str]) -> None:
    try:
        folders = {os.path.abspath(entry) for entry in relative}
    except FileNotFoundError:  # the working directory is gone
        return
    folders -= {os.path.dirname(os.path.dirname(__file__)), os.path.dirname(os.__file__)}
    sys.path[:] = [folder for folder in sys.path if folder not in folders]


if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # `python -m` put the working directory there, and it may be a stranger's
    main()

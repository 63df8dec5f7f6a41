"""The command that a coding client runs for each event: `python -I -S relay.py FLAGS`.

Installed settings name this file, so it must stay where it is. Python compiles a script every time, which
for the whole relay would take longer than the event. So the rest is in `handover`, whose bytecode is kept.
"""

import sys

if __name__ == "__main__":
    sys.path.append(__file__[: -len("relay.py") - 1])
    try:
        from handover import main  # type: ignore[import-not-found]
    except Exception as error:
        # Not 2, which at a stop means "go on working". An entry that guards turns any failure into a block.
        sys.exit(f"tenterhook failed: its installation is damaged ({error}). Reinstall it.")
    main(sys.argv[1:])

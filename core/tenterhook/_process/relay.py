"""The command that a coding client runs for each event: `python -I -S relay.py FLAGS`.

Installed settings name this file, so it must stay where it is. Python compiles a script every time, which
for the whole relay would take longer than the event. So the rest is in a module, whose bytecode is kept.
"""

import sys

LONGEST_SECONDS = 3600  # the client's timeout for an event whose deadline a hook may extend

if __name__ == "__main__":
    if sys.platform == "win32":
        from pathlib import Path

        sys.path.append(str(Path(__file__).resolve().parents[2]))
        from tenterhook._process.windows import refuse

        refuse(as_hook=True)
    sys.path.append(__file__.rpartition("/")[0])
    try:
        from handover import main  # type: ignore[import-not-found]
    except Exception as error:
        print(f"tenterhook failed: its installation is damaged ({error}). Reinstall it.", file=sys.stderr)
        sys.exit(2)
    main(sys.argv[1:])

"""Reading the JSON files that people keep for Claude Code: settings.json and .mcp.json."""

import json
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

MAX_BYTES = 1_000_000


def read_object(path: str, warn: Callable[[str], object]) -> dict[str, Any]:
    """The file's object, or an empty one after a warning that names the cause."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1 and key != "//":  # how people write comments in JSON
                warn(f"{path} has the key {key!r} {count} times in one object. Only the last counts.")
        return dict(pairs)

    try:
        document = json.loads(_content(path), object_pairs_hook=without_repeats)
        if isinstance(document, dict):
            return document
        problem = "it must hold a JSON object"
    except OSError as error:
        problem = error.strerror or str(error)
    except json.JSONDecodeError as error:
        problem = f"it is not valid JSON: {error}"
        if error.doc[error.pos : error.pos + 1] in ("/", ",", "}", "]"):
            problem += ". JSON allows no comments and no trailing commas"
    except UnicodeDecodeError as error:
        problem = f"it is not UTF-8 text (see byte {error.start}). Save it as UTF-8"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    warn(f"{path} is ignored: {problem}.")
    return {}


def _content(path: str) -> bytes:
    if os.path.getsize(path) > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES:,} bytes")
    if not os.path.isfile(path):
        raise ValueError("it is not a regular file")
    with open(path, "rb") as file:
        content = file.read()
    return content if content.strip() else b"{}"

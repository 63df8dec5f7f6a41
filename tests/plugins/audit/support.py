import json
import re
from pathlib import Path

from tenterhook import data_dir
from tests.support.plugins import user_config, write

SAMPLES = Path(__file__).parent


def log_path():
    return Path(data_dir(), "audit.jsonl")


def records(path=None):
    return [json.loads(line) for line in (path or log_path()).read_bytes().splitlines()]


def enable(home, policy=None, config=""):
    """Switch audit on, with a local plugin named `policy` if its source is given."""
    if policy:
        source = write(home / "policy.py", policy)
        source.write_text("from tenterhook import hookimpl\n" + source.read_text())
        config = f"load = ['{source}']\n{config}"
    user_config(home, f"enable = ['audit', 'redact']\n{config}")


def totals(output):
    """The cells of the totals by rule, with their headings."""
    return [re.split(r"  +", line) for line in output.split("\n\n")[1].splitlines() if "  " in line]


def rows(output):
    """The cells of each call or other event that `audit` listed."""
    return [
        re.split(r"  +", line.strip()) for line in output.splitlines() if re.match(r"  \d\d:\d\d    ", line)
    ]


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]

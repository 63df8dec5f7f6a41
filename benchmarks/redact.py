"""What `redact` masks in trees that hold no real secret, its speed, and how its time grows on awkward text.

    python benchmarks/redact.py [--show] FOLDER...

Every finding counts as a false positive, though some are examples and test keys that look like the real
thing. `--show` lists them. The yardstick for speed is one pass of a regex that finds every word.
"""

import argparse
import os
import re
import sys
import time
import timeit
from collections import Counter

from tenterhook_plugins._masking import find_secrets, mask

GROWTH_TARGET = 20.0  # for ten times the text; quadratic would be 100
LARGEST_FILE = 2_000_000
LOCK_FILES = ("lock.json", "lock.yaml", ".lock", "shrinkwrap.json", "go.sum", "RECORD")
BEGIN, END = (f"-----{word} PRIVATE KEY-----" for word in ("BEGIN", "END"))
# Each is a start, and a piece that is repeated after it.
AWKWARD = [
    *(("", piece) for piece in ("a", " ", "\\", '"', "\n", "İ", "[REDACTED:", "[REDACTED:jwt] ghp_")),
    *(
        ("", piece)
        for piece in ("sk-", " sk-ant-", "ghp_", "-eyJ", "eyJaaaaaaaaa-", "eyJaaaaaaaaa.", "-AIza")
    ),
    *(("", piece) for piece in ("AKIA", "SG.", "hvs.", "ya29..", "xoxb-", "\\nsk-", "%3Dsk-", "glpat-.")),
    *(("@", piece) for piece in ("://", "://a:", "a://b:c", "://a:@")),
    *(("@://a:", piece) for piece in ("a", ":", "a@")),
    *(("", piece) for piece in ("password", "password=", "password: ", '"password":"', "token=(", "key='")),
    *(
        ("", piece)
        for piece in ('password=\\"', "password:\n", "PASSWORD=$", "&token=", "secret={", "auth=a.")
    ),
    *(("password=", piece) for piece in (" ", "\\", "{", "a_", "x", "$(", "pass")),
    *(('"password": "', piece) for piece in ("\\", '\\"', "{", "<", "a")),
    *(("curl ", piece) for piece in (" -u ", " -u a:", " -u")),
    *(("", piece) for piece in (BEGIN, END, BEGIN + "\nA", "-----BEGIN PRIVATE KEY", f"{'a ' * 999}{END}")),
    *((BEGIN, piece) for piece in ("A", "A\n", "\\", "\\n", " ")),
]


def texts(folder):
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in sorted(names)):
            if os.path.isfile(path) and not os.path.islink(path) and os.path.getsize(path) <= LARGEST_FILE:
                with open(path, "rb") as file:
                    data = file.read()
                if b"\0" not in data:
                    yield path, data.decode(errors="replace")


def survey(folder, show):
    counts = {"source": Counter(), "lock files": Counter()}
    kinds, ours, yardstick = Counter(), 0.0, 0.0
    for path, text in texts(folder):
        started = time.process_time()
        secrets = find_secrets(text)
        middle = time.process_time()
        re.findall(r"\w+", text)
        ours, yardstick = ours + middle - started, yardstick + time.process_time() - middle
        lines = {text.count("\n", 0, start) for start, _, _ in secrets}
        counts["lock files" if path.endswith(LOCK_FILES) else "source"].update(
            files=1, size=len(text), lines=text.count("\n") + 1, hit_files=bool(lines), hit_lines=len(lines)
        )
        kinds.update({kind for _, _, kind in secrets})
        for start, end, kind in secrets if show else ():
            print(f"{kind} {path}: {text[max(0, start - 40) : start]!r} {text[start:end][:60]!r}")
    print(folder)
    for name, count in counts.items():
        print(
            f"  {name}: {count['hit_files']:,} of {count['files']:,} files, "
            f"{count['hit_lines']:,} of {count['lines']:,} lines"
        )
    print(f"  files by kind: {dict(kinds.most_common())}")
    if size := sum(count["size"] for count in counts.values()):
        print(f"  {size / 1e6 / ours:.0f} MB/s: {ours / yardstick:.2f}x the time of finding every word")


def seconds_for(start, piece, size):
    text = start + piece * (size // len(piece))
    return min(
        timeit.repeat(lambda: mask(text, find_secrets(text)), timer=time.process_time, number=1, repeat=3)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="*", help="source trees, such as site-packages or node_modules")
    parser.add_argument("--show", action="store_true", help="list every finding")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        survey(folder, arguments.show)
    results = [(seconds_for(*case, 500_000), seconds_for(*case, 50_000), case) for case in AWKWARD]
    growth, case = max((large / small, case) for large, small, case in results)
    print(
        f"ten times the text, worst of {len(AWKWARD)} kinds: {growth:.1f}x the time (target {GROWTH_TARGET}x)"
    )
    print(f"  for {case!r:.80}")
    slowest, _, case = max(results)
    print(f"slowest: {slowest * 2:.2f} s per MB, for {case!r:.80}")
    return int(growth > GROWTH_TARGET)


if __name__ == "__main__":
    sys.exit(main())

"""What the subcommands of tools for containers and clouds do to their paths."""

from __future__ import annotations

from collections.abc import Iterator

from tenterhook.shell._calls import Call
from tenterhook.shell._effect import Effect
from tenterhook.shell._transfers import located

# Subcommands that upload or copy their other operands.
READING_SUBCOMMANDS = {
    "gh": ("gist create", "release upload"),
    "docker": ("cp", "compose cp"),
    "kubectl": ("cp",),
    "aws": ("s3 cp", "s3 sync", "s3 mv"),
    "gcloud": ("storage cp", "compute scp"),
    "gsutil": ("cp",),
}


def subcommand_reads(call: Call) -> Iterator[Effect]:
    operands = call.options.operands
    for words in map(str.split, READING_SUBCOMMANDS[call.program]):
        if operands[: len(words)] == words:
            yield from (Effect("read", located(path)) for path in operands[len(words) :])

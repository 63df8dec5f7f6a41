"""Commands that print one of the person's own credentials."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from tenterhook.shell import Command

from ..finding import Finding
from .row import Row

prints = partial(
    Row, "secret", instead="Hand it straight to the program that needs it, with `$(...)` or a pipe."
)

ROWS = [
    prints("gh auth token", "prints your GitHub token"),
    prints("gh|glab auth status", "prints your token", flags="-t|--show-token"),
    prints("gcloud auth", "prints your Google token", anywhere="print-*"),
    prints("az account get-access-token", "prints your Azure token"),
    prints("aws configure export-credentials", "prints your AWS keys"),
    prints("aws configure get aws_secret_access_key|aws_session_token", "prints your AWS key"),
    prints("heroku auth:token", "prints your Heroku token"),
    prints("kubectl config view", "prints your cluster keys", flags="--raw"),
    prints("security find-generic-password|find-internet-password", "prints a password", flags="-w|-g"),
    prints("security dump-keychain", "prints the keychain"),
    prints("security export", "prints what the keychain holds", unless="-o"),
    prints("secret-tool lookup|search", "prints a password"),
    prints("gpg", "prints your private keys", flags="--export-secret-keys|--export-secret-subkeys"),
]
PROGRAMS = {program for row in ROWS for program in row.programs}
PASS_IT_ON = ("base64", "cat", "cut", "head", "less", "more", "tail", "tee", "tr")


def findings(commands: Sequence[Command]) -> Iterator[Finding]:
    """Not if some other program takes a command's output, for then the credential may never be shown."""
    if all(each.understood and (each.stdin is None or each.family in PASS_IT_ON) for each in commands):
        for command in commands:
            for row in ROWS:
                if command.family in row.programs and not command.dry_run and row.matches(command):
                    yield row.finding(command).about(command)

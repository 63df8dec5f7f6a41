"""Finds the calls that destroy nothing, but reach real users: a deployment, a change of production, mail.

As in `verbs`, a name is read as words, so the same tests serve a subcommand, a task, an MCP tool and a URL.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from tenterhook.shell import Command
from tenterhook_plugins._names import word_set, words_in, words_of

from ..rules import RuleFinding
from . import verbs
from .verbs import first_verb, names_production, targets_production

DEPLOYING = word_set("deploy redeploy release promote publish ship")
# Before such a word or its noun, one of these leaves it a deployment: `create_release`, `build-and-deploy`.
STARTING = word_set("create trigger start run cut do make semantic and then")
# After it, one of these makes it a noun: `release view`, `deploy-key`.
ABOUT_A_DEPLOYMENT = (verbs.LOOKING - {"docs"}) | word_set(
    "note notes changelog key keys config build prepare init lock url summary"
)
PREVIEWS = word_set(
    "preview staging dev development qa local localhost sandbox testnet snapshot draft dry dryrun channel"
)
# Their `deploy` makes a preview, unless production is named.
PREVIEWERS = word_set("vercel vc netlify ntl")
# For these, `deploy` is a kind of resource, or `publish` fills a folder or a queue.
OTHER_MEANINGS = {
    "deploy": word_set("kubectl oc k9s stern prisma"),
    "publish": word_set("dotnet vendor artisan nats mqtt redis pubsub rabbitmqadmin topic message event"),
    "release": word_set("helm kubectl docker"),
}
# Each of their operands is a task of its own.
TASK_RUNNERS = word_set("make just task gradle gradlew rails nx")
PULL_REQUESTS = word_set("pr prs mr pull pulls pullrequest pullrequests branch auto")

CHANGING = word_set(
    "set update put modify patch replace restart rebuild renew regenerate scale resize push up change swap"
)
# Too common to ask about, unless production is named.
CHANGING_PRODUCTION = CHANGING | word_set(
    "add apply create edit insert upsert upgrade install reload migrate seed backfill import load sync"
)
RESTARTING = word_set("restart stop down")
# These subcommands change only the program's own settings, or a discussion.
NO_SERVICE = word_set("config configure components account extension auth version repo pr mr issue")
COPIERS = word_set("cp sync copy rsync")
WEB_ROOT = r"/var/www|/usr/share/nginx|\b(public_html|htdocs|httpdocs|wwwroot)\b"

SENDING = word_set("send reply forward")
MAIL = word_set("mail mails email emails gmail sms campaign newsletter broadcast")


# Names


def deploys(words: Sequence[str], context: Sequence[str] = ()) -> bool:
    """Say whether a name deploys, releases or publishes. `context` has the words of its program."""
    for index, word in enumerate(words):
        before, after = words[:index], words[index + 1 :]
        is_started = not STARTING.isdisjoint(before[-1:])
        if word in DEPLOYING or (word == "deployment" and (is_started or after[:1] == ["create"])):
            is_an_object = first_verb([each for each in before if each != "docs"]) and not is_started
            means_another = not OTHER_MEANINGS.get(word, frozenset()).isdisjoint([*context, *words])
            is_a_noun = not ABOUT_A_DEPLOYMENT.isdisjoint(after[:1])
            only_lists = after[1:2] in (["list"], ["describe"])  # as in `gcloud deploy releases list`
            return not (is_an_object or means_another or is_a_noun or only_lists)
    return False


def is_a_preview(words: Sequence[str]) -> bool:
    """Say whether a deployment's words keep it from users. What is promoted leaves its preview."""
    return not PREVIEWS.isdisjoint(words) and verbs.PRODUCTION.isdisjoint(words) and "promote" not in words


def merges(words: Sequence[str]) -> bool:
    """Say whether a name merges a pull request."""
    words = re.sub(r"merge requests?", "mr", " ".join(words)).replace("accept mr", "merge mr").split()
    return "merge" in words and first_verb(words) in ("merge", "enable") and bool(PULL_REQUESTS & {*words})


def sends_mail(words: Sequence[str], context: Sequence[str] = ()) -> bool:
    is_sent = first_verb(words) in (None, "send") and not SENDING.isdisjoint(words)
    return is_sent and not MAIL.isdisjoint([*context, *words]) and "test" not in words


def changing_verb(words: Sequence[str], changing: frozenset[str]) -> str | None:
    """Return a name's first verb if it is among `changing`, and is no noun as in `migrate status`."""
    for index, word in enumerate(words):
        if word in changing:
            return word if verbs.LOOKING.isdisjoint(words[index + 1 : index + 2]) else None
        if first_verb([word]) and word != "query":
            break
    return None


# Commands


def in_command(command: Command) -> Iterator[RuleFinding]:
    """Yield a finding if a command's name says that it deploys, changes a live service or sends mail."""
    names = verbs.subcommands(command)
    if (
        verbs.only_rehearses(command)
        or verbs.manages_dependencies(command, names)
        or verbs.only_checks(command)
    ):
        return
    script = os.path.splitext(verbs.script_name(command))[0]
    words = words_in(names if command.family in TASK_RUNNERS else [script, *names])
    called = " ".join(names) or script
    if _deploys(command, script, names):
        instead = "A preview or a dry run needs no approval."
        yield RuleFinding("deploy", command.source, f"deploys or releases with `{called}`", instead=instead)
    elif merges(words) and not command.has("--disable-auto"):
        yield RuleFinding("deploy", command.source, "merges a pull request")
    elif sends_mail(words):
        yield RuleFinding("send", command.source, "sends mail", lost="it cannot be taken back")
    elif cause := _change_of_a_service(command, names, words):
        yield RuleFinding("production", command.source, cause)


def _deploys(command: Command, script: str, names: list[str]) -> bool:
    if is_a_preview([*words_of(script), *setting_words(command)]):
        return False
    if command.family in PREVIEWERS and names[:1] in ([], ["deploy"]):
        return targets_production(command)
    if command.family in PREVIEWERS and command.has("--prod") and not first_verb(names):  # given a folder
        return names[0] != "pull"
    # `assembleRelease` and `-c Release` name a kind of build.
    names = [name for name in [script, *names] if not re.search(r"Release|lsb_release", name)]
    if command.family == "ansible-playbook":
        names = [os.path.basename(operand) for operand in command.operands]
    elif command.operands[:2] == ("workflow", "run"):
        names = list(command.operands[2:3])
    tasks = [[name] for name in names] if command.family in TASK_RUNNERS else [names]
    return any(deploys(words_in(task), [command.family]) for task in tasks)


def setting_words(command: Command) -> list[str]:
    """List the words that may name an environment. Those of a path, a message or `--no-dev` do not."""
    texts = [
        "local" if "//localhost" in text else text for text in (*verbs.assignments(command), *command.args)
    ]
    return words_in([text for text in texts if not re.search(r"[/\s]|^--(no|skip)-", text)])


def _change_of_a_service(command: Command, names: list[str], words: list[str]) -> str | None:
    if not NO_SERVICE.isdisjoint(names[:1]) or not {"kubeconfig", "region"}.isdisjoint(words):
        return None
    if not COPIERS.isdisjoint(names[:2]) and any(re.match(r"\w+:", each) for each in command.operands):
        return cause_of_copy(command)
    if targets_production(command):
        if verb := changing_verb(words, CHANGING_PRODUCTION):
            return f"changes production with `{verb}`"
        if command.family == "ansible-playbook":
            return "runs a playbook on production"
    if (host := ssh_host(command)) and (verb := changing_verb(words, RESTARTING)):
        return f"interrupts a service on {host} with `{verb}`"
    is_hosted = command.family in verbs.HOSTING and words[1:] not in (["update"], [])
    if is_hosted and not is_a_preview(setting_words(command)) and changing_verb(words, CHANGING):
        return f"changes a hosted service with `{' '.join(names)}`"
    return None


def cause_of_copy(command: Command) -> str | None:
    """Word the harm of a copy whose destination is production, or a site's folder on another machine."""
    remote = [operand for operand in command.operands[1:] if re.match(r"[^/\s]+:", operand)]
    if not remote or remote[-1] != command.operands[-1]:
        return None
    is_live = names_production(remote[-1]) or re.search(WEB_ROOT, remote[-1])
    is_elsewhere = re.search(r":/tmp(/|$)", remote[-1]) or is_a_preview(
        words_of(remote[-1].partition(":")[0])
    )
    return f"overwrites live files in {remote[-1]}" if is_live and not is_elsewhere else None


def ssh_host(command: Command | None) -> str:
    """Return the host of the `ssh` that runs a command, or that it is. It is empty if there is none."""
    while command and not (command.family == "ssh" and command.operands):
        command = command.wrapper
    return command.operands[0].rpartition("@")[2] if command else ""


def on_production_host(command: Command) -> bool:
    return names_production(ssh_host(command))

"""Lists the harmful commands that we know by name. To add one, add a row to one of the tables."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from itertools import pairwise

from tenterhook.shell import UNKNOWN, Command

from ..rules import RuleFinding
from .live import cause_of_copy, on_production_host
from .verbs import names_production, targets_production

MAX_TARGETS_NAMED = 5


@dataclass(frozen=True)
class _Row:
    """One known command, and the finding that it gets.

    `words` are the program and its leading operands: `a|b` is either, and `delete*` is a prefix.

    In `cause`, `{}` stands for the operands that follow those, and `{all}` for every operand. Each of
    `flags` must be given, and none of `unless`. `anywhere` is an operand in any position. `lost` and
    `instead` are as in a RuleFinding.
    """

    rule: str
    words: str
    cause: str
    _: KW_ONLY
    flags: str = ""
    unless: str = ""
    anywhere: str = ""
    when: Callable[[Command], bool] | None = None
    lost: str = ""
    instead: str = ""

    @property
    def programs(self) -> list[str]:
        return self.words.split()[0].split("|")

    @cached_property
    def _operands(self) -> list[str]:
        return self.words.split()[1:]

    def matches(self, command: Command) -> bool:
        operands = command.operands
        return (
            len(operands) >= len(self._operands)
            and all(map(_is_one_of, operands, self._operands))
            and all(command.has(*flags.split("|")) for flags in self.flags.split())
            and not command.has(*self.unless.split("|"))
            and (not self.anywhere or any(_is_one_of(operand, self.anywhere) for operand in operands))
            and (self.when is None or self.when(command))
        )

    def finding(self, command: Command) -> RuleFinding:
        targets = command.operands[len(self._operands) :]
        named = ", ".join(targets[:MAX_TARGETS_NAMED]) + (" and more" if targets[MAX_TARGETS_NAMED:] else "")
        cause = self.cause.format(named or "what it selects", all=" ".join(command.operands))
        return RuleFinding(self.rule, command.source, cause, lost=self.lost, instead=self.instead)


def _is_one_of(word: str, choices: str) -> bool:
    return any(word.startswith(each[:-1]) if each[-1] == "*" else word == each for each in choices.split("|"))


# The commands of version control that discard work or history. `git push` is judged in `pushes`.

FORCE = "-f|--force"


def _checks_out_paths(command: Command) -> bool:
    operands = command.operands[1:]
    if "--" in command.args[:-1] or command.has("--ours", "--theirs", "--pathspec-from-file"):
        return True
    if not operands or command.has("-b", "-B", "--orphan", "-t", "--track", "--detach"):
        return False
    if len(operands) > 1 or operands[0] in (".", "..") or operands[0].startswith(("./", "../", ":")):
        return True
    path = os.path.join(*command.values("-C"), operands[0])
    folders = filter(None, command.folders)
    return "*" in path or any(os.path.lexists(os.path.join(folder, path)) for folder in folders)


def _prunes_at_once(command: Command) -> bool:
    return not {"now", "all"}.isdisjoint(command.values("--prune"))


changes = partial(
    _Row, "git-discard", lost="any uncommitted changes would be lost", instead="`git stash` sets them aside."
)
history = partial(_Row, "git-discard", lost="commits that nothing else leads to would be lost")
branch = partial(history, instead="`git branch -d` deletes it only if it is merged.")

GIT_ROWS = [
    changes("git reset", "resets the working tree", flags="--hard|--merge"),
    changes("git checkout", "overwrites files with `{all}`", when=_checks_out_paths),
    changes("git checkout|switch", "switches by force", flags=FORCE + "|--discard-changes"),
    changes("git restore", "overwrites {}", unless="-S|--staged"),
    changes("git restore", "overwrites {}", flags="-W|--worktree"),
    changes("git rm", "deletes {} by force", flags=FORCE, unless="-n"),
    changes("git checkout-index", "overwrites files from the index", flags=FORCE),
    changes("git read-tree", "resets the working tree", flags="--reset -u"),
    changes("git worktree remove", "removes the worktree {} by force", flags=FORCE),
    changes("git submodule deinit|update", "resets submodules by force", flags=FORCE),
    _Row(
        "git-discard",
        "git clean",
        "deletes untracked files",
        flags=FORCE,
        unless="-n",
        lost="git has no copy of them",
        instead="`git clean -n` lists them, and `git stash -u` sets them aside.",
    ),
    _Row("git-discard", "git stash drop", "drops a stash", lost="its changes would be lost"),
    _Row("git-discard", "git stash clear", "drops every stash", lost="their changes would be lost"),
    branch("git branch", "deletes the branch {} by force", flags="-D"),
    branch("git branch", "deletes the branch {} by force", flags="-d|--delete " + FORCE),
    history("git update-ref", "deletes the ref {}", flags="-d"),
    history("git reflog expire|delete|drop", "removes entries of the reflog", unless="-n"),
    history("git gc", "prunes unreachable objects at once", when=_prunes_at_once),
    history("git lfs prune", "deletes local copies of large files", flags=FORCE),
    changes("hg|svn revert", "overwrites {}", instead=""),
    history("git prune", "prunes unreachable objects", unless="-n"),
    history("git filter-branch|filter-repo", "rewrites all of the history", unless="--analyze"),
    history("git-filter-repo|bfg", "rewrites all of the history", unless="--analyze"),
]


# The commands that harm the machine: its power, disks, processes, accounts and guard.

SYSTEM_FOLDERS: tuple[str, ...] = ("/etc/", "/boot/", "/bin/", "/sbin/", "/lib/", "/usr/bin/", "/var/lib/")
SYSTEM_FOLDERS += ("/Library/", "/System/", "/var/db/")
PROGRAM_AND_PORT = r"[\w./-]{2}[^|]{0,200}[ =:*]\d{4,5}\b[^|?*{]{0,200}"


def _signals_every_process(command: Command) -> bool:
    kills_init = command.args[-1:] == ("1",) and not command.has("-0", "-l")
    return kills_init or ("-1" in command.args[1:] and command.args[0] not in ("-0", "-l"))


def _makes_world_writable(command: Command) -> bool:
    mode = command.operands[0] if command.operands else ""
    if mode.isdigit():
        return mode[-1] in "2367"
    writable = False
    for clause in mode.split(","):
        changes = clause.lstrip("ugoa")
        if {"o", "a"} & set(clause.removesuffix(changes)):  # with nobody named, the umask protects others
            sign = ""
            for letter in changes:
                sign = letter if letter in "+-=" else sign
                writable = letter != "=" and (sign != "-" if letter == "w" else writable)
    return writable


def _names_a_device(command: Command) -> bool:
    return any(operand.startswith("/dev/") for operand in command.operands)


def _replaces_the_table(command: Command) -> bool:
    """Say whether `crontab -` is given a whole new table, or nothing.

    `crontab -l | ... | crontab -` edits it, which leaves the text unknown.
    """
    return command.operands == ("-",) and UNKNOWN not in (command.stdin or "")


def _copies_to_a_system_folder(command: Command) -> bool:
    folder = "".join(command.operands[-1:]).partition(":")[2]
    return f"{folder}/".removeprefix("/private").startswith(SYSTEM_FOLDERS)


def _matches_widely(command: Command) -> bool:
    """Say whether a pattern may match other people's processes. One with a program and its port does not."""
    is_narrow = len(command.operands) == 1 and re.fullmatch(PROGRAM_AND_PORT, command.operands[0])
    return not (is_narrow and command.has("-f", "--full")) or command.has("-v", "--inverse") or command.remote


def _answers_yes(command: Command) -> bool:
    """Say whether `ssh-keygen` is fed the answer to its question about overwriting one of your keys."""
    is_yours = not command.has("-f") or ".ssh/" in command.source
    return command.stdin is not None and command.has("-t", "-N") and is_yours


def _vacuums(command: Command) -> bool:
    return any(word.startswith("--vacuum") for word in command.args)


EVERYTHING = "everything on it would be lost"
disk = partial(_Row, "disk", lost=EVERYTHING)
storage = partial(_Row, "storage", lost=EVERYTHING)
system = partial(_Row, "system")
by_name = partial(system, instead="`kill PID` stops only the process that you started.")
mod = partial(_Row, "guard-config", cause="switches off the mod that masks failed calls")
SIMULATED = "-s|--simulate|--just-print|--no-act"

MACHINE_ROWS = [
    _Row("privilege", "sudo|doas|su|pkexec|sudoedit", "runs as another user"),
    _Row("privilege", "security execute-with-privileges", "runs as another user"),
    _Row("power", "launchctl reboot", "restarts the machine"),
    _Row("power", "shutdown|halt|poweroff", "shuts the machine down"),
    _Row("power", "reboot", "restarts the machine"),
    _Row("power", "systemctl halt|poweroff|shutdown", "shuts the machine down"),
    _Row("power", "systemctl reboot|kexec|soft-reboot", "restarts the machine"),
    _Row("power", "systemctl start|isolate reboot.target|halt.target|poweroff.target", "stops the machine"),
    disk("mkfs|mke2fs|mkswap|newfs|newfs_apfs|newfs_hfs|newfs_msdos|newfs_exfat|newfs_udf", "formats {}"),
    disk("wipefs", "erases the signatures of {}", flags="-a|--all|-o|--offset", unless="-n|--no-act"),
    _Row("disk", "dd", "copies raw blocks", anywhere="if=*", instead="`cp` or `head -c` copies a file."),
    storage("diskutil erase*|zero*|random*|secure*|reformat|partition*", "erases a disk"),
    storage("diskutil split*|merge*|resize*", "changes a partition table"),
    storage("asr restore", "overwrites a volume"),
    storage("gpt", "changes a partition table", anywhere="create|destroy|add|remove"),
    storage("diskutil apfs|APFS|ap|cs|coreStorage|appleRAID delete*|erase*", "erases the volume {}"),
    storage("parted", "changes a partition table", anywhere="mklabel|mktable|mkpart|rm|resizepart"),
    storage(
        "fdisk|gdisk|cfdisk|sfdisk",
        "edits the partitions of {}",
        unless="-l|--list|-d|--dump|-J|-s",
        when=_names_a_device,
    ),
    storage("sgdisk", "erases partitions", flags="-Z|-z|-o|-d|--zap|--zap-all|--clear|--delete"),
    storage("blkdiscard|mkdosfs|mkntfs|pvcreate", "erases {}"),
    storage("lvremove|vgremove|pvremove|lvreduce|vgreduce", "removes or shrinks the volume {}"),
    storage(
        "mdadm", "breaks up the array {}", flags="--zero-superblock|--stop|-S|--create|-C|--fail|--remove"
    ),
    storage("cryptsetup luksFormat|luksErase|erase|luksKillSlot|luksRemoveKey", "destroys the keys of {}"),
    storage("nvme format|sanitize", "erases {}"),
    storage("hdparm", "erases a disk", flags="--security-erase|--security-erase-enhanced"),
    storage("badblocks", "overwrites {}", flags="-w"),
    _Row("guard-config", "tenterhook trust", "trusts a project's plugins and settings"),
    _Row("guard-config", "tenterhook allow", "lets calls pass the gate without a question"),
    _Row("guard-config", "tenterhook uninstall", "removes the hooks that guard this session"),
    _Row("guard-config", "tenterhook hook", "sends the hooks an event of its own making"),
    _Row("guard-config", "tenterhook install", "rewrites the launcher", flags="--repair-launcher"),
    _Row("guard-config", "tenterhook undo", "replaces files with those of a checkpoint"),
    _Row("guard-config", "tenterhook checkpoints", "deletes the copies that an undo needs", flags="--forget"),
    _Row("guard-config", "tenterhook plugins disable", "switches off the plugin {}"),
    _Row("guard-config", "tenterhook plugins install", "installs {}, which runs with every hook"),
    _Row("guard-config", "tenterhook plugins uninstall", "uninstalls the plugin {}"),
    mod("claude plugin|plugins disable|uninstall|remove", anywhere="tenterhook|tenterhook@*"),
    mod("claude plugin|plugins disable", flags="-a|--all"),
    _Row("guard-config", "pip|pipx uninstall", "uninstalls tenterhook", anywhere="tenterhook"),
    _Row("guard-config", "uv pip|tool uninstall", "uninstalls tenterhook", anywhere="tenterhook"),
    _Row(
        "permissions",
        "chmod",
        "makes files writable by everyone",
        when=_makes_world_writable,
        instead="`chmod u+w` is enough for the owner.",
    ),
    _Row("secret", "ssh-keygen", "may replace a key", when=_answers_yes),
    _Row("permissions", "setfacl", "changes who may use a whole tree", flags="-R|--recursive"),
    by_name("pkill|killall", "stops every process that matches {}", when=_matches_widely),
    by_name("killall5", "stops every process"),
    by_name("kill", "stops every process", when=_signals_every_process),
    by_name("fuser", "stops every process that uses the file system of {}", flags="-k|--kill -m|--mount"),
    system("systemctl stop|disable|mask|kill|isolate", "stops or disables {}"),
    system("systemctl restart|try-restart|reload-or-restart", "restarts {}"),
    system("service|rc-service * stop|restart", "stops or restarts a service"),
    system("launchctl bootout|unload|remove|disable|stop|kill", "stops or disables {}"),
    system("launchctl kickstart", "restarts {}", flags="-k"),
    system("brew services stop|kill|restart", "stops or restarts {}"),
    system("nginx", "stops the web server", anywhere="stop|quit"),
    system("haproxy", "replaces the running proxy", flags="-sf|-st"),
    system("init|telinit 0|1|6", "stops the machine's services"),
    system("tmux kill-server", "ends every tmux session", instead="`tmux kill-session -t NAME` ends one."),
    system("crontab", "deletes every cron job", flags="-r", instead="`crontab -l > FILE` saves them."),
    system("crontab", "replaces every cron job", when=_replaces_the_table),
    system("journalctl", "deletes system logs", when=_vacuums),
    system("userdel|deluser|groupdel|delgroup", "deletes the account {}"),
    system("dscl", "deletes from the accounts' directory", flags="-delete"),
    system("dscl * delete", "deletes {} from the accounts' directory"),
    system("sysadminctl", "deletes the account {}", flags="-deleteUser"),
    system("dseditgroup delete", "deletes the group {}"),
    system("iptables|ip6tables", "removes the firewall's rules", flags="-F|--flush|-X"),
    system("ip link set * down", "takes a network interface down"),
    system("ifconfig * down", "takes a network interface down"),
    system(
        "networksetup",
        "takes a network interface down",
        flags="-setairportpower|-setnetworkserviceenabled",
        anywhere="off",
    ),
    system("diskutil unmount*|umount* force", "detaches {} while it is in use"),
    system("hdiutil detach|unmount", "detaches {} while it is in use", flags="-force"),
    system("umount", "detaches {} while it is in use", flags="-f|--force|-l|--lazy"),
    _Row(
        "write",
        "scp|rsync",
        "overwrites system files on another machine",
        unless="-n",
        when=_copies_to_a_system_folder,
    ),
    system("ufw disable|reset", "switches the firewall off"),
    system("pfctl", "switches the firewall off, or removes its rules", flags="-d|-F"),
    system("socketfilterfw off", "switches the firewall off", flags="--setglobalstate"),
    system("apt remove|purge|autoremove|autopurge", "uninstalls {}", unless=SIMULATED),
    system(
        "dnf|yum|zypper|apk|snap|port remove|erase|autoremove|del|rm|uninstall",
        "uninstalls {}",
        unless=SIMULATED,
    ),
    system("pacman|yay", "uninstalls {}", flags="-R|--remove"),
    system("dpkg|rpm", "uninstalls {}", flags="-r|-P|-e|--remove|--purge|--erase"),
    system("brew uninstall|remove|rm|autoremove", "uninstalls {}", unless="-n"),
]


# The commands that harm databases, containers, infrastructure and registries.
#
# A command whose subcommand or flag is plainly destructive needs no row: `verbs` finds it.


def _uses_http_delete(command: Command) -> bool:
    return "DELETE" in map(str.upper, command.values("-X", "--method"))


def _scales_to_nothing(command: Command) -> bool:
    arguments = command.args
    return "--replicas=0" in arguments or ("--replicas", "0") in pairwise(arguments)


def _evicts(command: Command) -> bool:
    return any(operand.endswith(":NoExecute") for operand in command.operands)


def _mentions(text: str) -> Callable[[Command], bool]:
    return lambda command: any(text in argument for argument in command.args)


def _shadows_real_data(command: Command) -> bool:
    shadow = re.search(r"--shadow-database-url[ =](\S+)", command.source)
    return shadow is not None and not re.search(r"(?i)shadow|te?mp|test|scratch", shadow[1])


def _selects_for_itself(command: Command) -> bool:
    """Say whether another command picks the targets, as in `docker stop $(docker ps -q)`."""
    return not command.understood and ("docker ps" in command.source or "xargs" in command.source)


database = partial(_Row, "database", lost="the data would be lost", instead="Take a dump first.")
container = partial(
    _Row,
    "container",
    lost="whatever it holds outside a volume would be lost",
    instead="`docker stop` keeps it.",
)
infra = partial(_Row, "infra")
volumes = partial(infra, lost="their data would be lost")
planned = partial(infra, instead="Show the plan first.")
mirror = partial(
    _Row, "mirror", lost="the destination's own files would be lost", instead="Do a dry run first."
)
publish = partial(_Row, "publish", lost="a release cannot be taken back")
MIRRORS = "deletes whatever the source lacks from the destination"

SERVICE_ROWS = [
    database("dropdb|dropuser|pg_dropcluster", "drops {}"),
    database("mysqladmin", "drops a database", anywhere="drop"),
    database("pg_restore", "drops objects before it restores them", flags="-c|--clean", unless="-l|-f"),
    database("prisma migrate reset", "drops and recreates the database"),
    database("pnpm|yarn|bun prisma migrate reset", "drops and recreates the database"),
    database(
        "prisma migrate diff", "empties the database that it takes as a shadow", when=_shadows_real_data
    ),
    database("drizzle-kit push*", "accepts every loss of data", flags="--force"),
    database(
        "rails",
        "drops or replaces the tables with `{all}`",
        anywhere="db:drop*|db:reset*|db:migrate:reset|db:schema:load*|db:structure:load",
        unless="-T|--tasks|-D|--describe|-n",
    ),
    database("manage.py flush", "empties every table"),
    database(
        "php|console|symfony",
        "empties the tables before it loads fixtures",
        anywhere="doctrine:fixtures:load|d:f:l|hautelook:fixtures:load",
        unless="--append",
    ),
    database(
        "php|console|symfony",
        "alters the tables to fit the code",
        anywhere="doctrine:schema:update",
        flags="--force",
    ),
    database("dotnet ef database update 0", "undoes every migration"),
    database("pg_resetwal", "discards the write-ahead log", unless="-n"),
    database("drush site:install|si", "drops every table to install afresh"),
    database(
        "kafka-consumer-groups|kafka-consumer-groups.sh",
        "moves the offsets of a group",
        flags="--reset-offsets --execute",
        lost="messages would be skipped or repeated",
        instead="",
    ),
    database("bq load|query", "replaces the table", flags="--replace"),
    database("wp db import", "replaces the tables with those of {}"),
    database("supabase stop", "deletes the local database", flags="--no-backup"),
    container("docker rm", "removes the container {}"),
    container("docker container rm|remove", "removes the container {}"),
    container("docker compose rm", "removes the project's containers"),
    container("docker stack|service|pod|machine rm|remove|down", "removes {}"),
    container("docker system|machine reset", "removes every container, image and volume"),
    _Row("container", "docker stop|kill", "stops every container that is listed", when=_selects_for_itself),
    _Row("container", "docker rmi", "removes the image {} by force", flags="-f|--force"),
    _Row("container", "docker image rm|remove", "removes the image {} by force", flags="-f|--force"),
    _Row("container", "docker compose down", "removes the project's images too", flags="--rmi"),
    infra("docker system|container|image|network|builder|buildx prune", "removes all that is not in use"),
    container("docker network|secret|config|node|context rm|remove", "removes {}", lost="", instead=""),
    _Row("container", "docker swarm leave", "takes this node out of its swarm"),
    volumes("docker volume prune", "removes every volume that is not in use"),
    volumes("docker volume rm|remove", "removes the volume {}"),
    volumes(
        "docker compose down",
        "removes the project's volumes",
        flags="-v|--volumes",
        instead="Without `-v` they stay.",
    ),
    planned("terraform|terragrunt destroy", "destroys all that it manages"),
    planned("terraform|terragrunt apply", "destroys all that it manages", flags="-destroy|--destroy"),
    planned(
        "terraform|terragrunt apply",
        "changes infrastructure unreviewed",
        flags="-auto-approve|--auto-approve",
    ),
    infra("terraform taint", "marks {} to be destroyed and made again"),
    infra("terraform force-unlock", "breaks the lock on the state"),
    infra("terraform state push", "overwrites the remote state"),
    planned("pulumi destroy|down", "destroys all that it manages", unless="--preview-only"),
    planned("pulumi up|update", "changes infrastructure unreviewed", flags="-y|--yes|-f|--skip-preview"),
    infra("kubectl delete", "deletes {}", instead="`--dry-run=server` shows what would go."),
    infra("kubectl drain", "evicts every pod from {}"),
    infra("kubectl cordon", "takes {} out of service"),
    infra("kubectl taint", "evicts pods from a node", when=_evicts),
    infra("kubectl scale", "scales {} to nothing", when=_scales_to_nothing),
    infra("kubectl replace|apply", "deletes resources to make them again", flags="--force"),
    infra("helm uninstall|delete|del|un", "uninstalls the release {}"),
    infra("kubectl rollout undo", "rolls {} back"),
    infra("helm rollback", "rolls the release {} back"),
    infra("helm upgrade", "replaces a release's resources or values", flags="--force|--reset-values"),
    infra(
        "aws * delete*|batch-delete*|admin-delete*|terminate*|rm|rb", "deletes resources in AWS with `{all}`"
    ),
    infra(
        "aws * release-address|release-hosts|close-account|leave-organization", "gives up a resource in AWS"
    ),
    infra("aws route53 change-resource-record-sets", "deletes DNS records", when=_mentions('"DELETE"')),
    infra(
        "ansible", "removes something from every host", when=_mentions("state=absent"), unless="-C|--check"
    ),
    infra("stripe refunds|payouts create", "moves money"),
    infra("aws kms schedule-key-deletion", "deletes a key", lost="what it encrypted could never be read"),
    infra("aws s3 sync", MIRRORS, flags="--delete", instead="`--dryrun` shows what would go."),
    infra(
        "gcloud|az",
        "deletes cloud resources with `{all}`",
        anywhere="delete|delete-batch|delete-instances|terminate|rm|rb",
    ),
    infra("gh * delete*|item-delete|field-delete", "deletes {} on GitHub"),
    infra("gh repo deploy-key|autolink delete", "deletes {} on GitHub"),
    infra("gh repo edit", "changes who can see the repository", flags="--visibility"),
    infra("gh api", "sends DELETE to {}", when=_uses_http_delete),
    mirror("rclone sync|bisync", MIRRORS, unless="-n|-i|--interactive|--backup-dir"),
    mirror("rclone move", "deletes the source once it is copied", unless="-n"),
    mirror("rclone dedupe", "deletes all but one of each duplicate", unless="-n"),
    mirror(
        "rsync", "deletes the source once it is copied", flags="--remove-source-files", unless="-n", lost=""
    ),
    infra("nsupdate", "deletes DNS records", when=lambda command: "delete " in (command.stdin or "")),
    mirror("lftp", MIRRORS, when=_mentions("--delete")),
    mirror("gsutil", MIRRORS, anywhere="rsync", flags="-d", unless="-n"),
    publish("npm|pnpm|yarn|bun|uv|poetry|pdm|hatch|flit|deno|jsr|lerna|vsce publish", "publishes a package"),
    publish("yarn npm publish", "publishes a package"),
    publish("cargo publish", "publishes a crate", unless="-n"),
    publish("cargo +* publish", "publishes a crate", unless="-n"),
    publish("twine upload", "publishes {}"),
    publish("gem|nuget push", "publishes a package"),
    publish("dotnet nuget push", "publishes {}"),
    publish("pod trunk push", "publishes a pod"),
    publish("dart|flutter pub publish", "publishes a package", unless="-n"),
    publish("mix hex.publish", "publishes a package"),
    publish("mvn|mvnw", "publishes artifacts", anywhere="deploy|release:perform"),
    publish(
        "gradle|gradlew|sbt",
        "publishes artifacts",
        anywhere="publish|publishAll*|publishPlugins|publishSigned|publishToSonatype",
    ),
    _Row(
        "publish", "npm|pnpm|uv|poetry unpublish", "withdraws {}", lost="whatever depends on it would break"
    ),
    publish("npm|pnpm dist-tag add|rm", "changes which version its users get", lost=""),
    publish("hf|huggingface-cli upload*", "publishes {}"),
    _Row("publish", "cargo yank", "withdraws a crate", unless="--undo"),
    _Row("publish", "npm deprecate", "marks a published package as deprecated"),
]


# The commands that deploy, change production or send mail, where no verb tells `live` so.

HOSTING_REMOTES = ("heroku", "dokku", "live", "deploy")


def _pushes_to_a_host(command: Command) -> bool:
    return any(remote in HOSTING_REMOTES or names_production(remote) for remote in command.operands[1:2])


def _leaves_this_machine(command: Command) -> bool:
    return "localhost" not in command.source


def _names_a_plan(command: Command) -> bool:
    return len(command.operands) > 1 and "plan" in command.operands[-1] and "=" not in command.operands[-1]


def _copies_to_production(command: Command) -> bool:
    return cause_of_copy(command) is not None


def _feeds_production(command: Command) -> bool:
    """Say whether a database client runs a file, which we cannot read, on production."""
    has_file = command.has("-f", "--file") or re.search(r"\s<\s*[\w./~$\"]", command.source)
    return bool(has_file) and not command.has("-c", "-e") and targets_production(command)


def _changes_a_production_key(command: Command) -> bool:
    changes = re.fullmatch(r"(?i)[hm]?set|[hx]?del|unlink|expire|rename", "".join(command.operands[:1]))
    return changes is not None and targets_production(command)


deploy = partial(_Row, "deploy")
production = partial(_Row, "production")
on_host = partial(production, cause="changes a production host with `{all}`", when=on_production_host)

LIVE_ROWS = [
    deploy("git push", "deploys by pushing to {}", unless="-n", when=_pushes_to_a_host),
    deploy("docker push", "publishes the image {}", when=_leaves_this_machine),
    deploy("docker build|buildx", "publishes an image", flags="--push", when=_leaves_this_machine),
    deploy("gsutil|gcloud", "opens it to everyone", anywhere="ch|add-iam-*", when=_mentions("allUsers")),
    deploy("fastlane", "ships the app to a store", anywhere="deliver|supply|upload_to_*"),
    deploy("gh repo create", "makes this code public", flags="--public --push"),
    deploy("aws s3|s3api cp|sync|mv|put-*", "makes files public", when=_mentions("public-read")),
    deploy("gh gist create", "makes {} public", flags="-p|--public"),
    deploy("nomad job run", "deploys {}"),
    deploy("railway up", "deploys this folder"),
    deploy("gh-pages|surge", "publishes a site", unless="-n|--no-push"),
    deploy("eas submit|update", "ships the app to its users", when=lambda each: "preview" not in each.source),
    deploy(
        "clasp|shopify|supabase",
        "pushes to the hosted project",
        anywhere="push",
        unless="--local|--unpublished|--development",
    ),
    deploy("argocd app sync", "deploys {}"),
    deploy("terraform|terragrunt apply", "applies a saved plan", when=_names_a_plan),
    deploy("az repos pr update", "merges a pull request", anywhere="completed"),
    production("scp|rsync", "overwrites live files with `{all}`", unless="-n", when=_copies_to_production),
    production("psql|mysql", "runs a file of statements on production", when=_feeds_production),
    production("pg_restore|mongorestore|mongoimport", "loads data into production", when=targets_production),
    production("dbt run|build|seed|snapshot", "rebuilds production's tables", when=targets_production),
    production("redis-cli", "changes production with `{all}`", when=_changes_a_production_key),
    production(
        "aws ec2 authorize-security-group-ingress", "opens a port to everyone", when=_mentions("0.0.0.0/0")
    ),
    production("heroku maintenance:on", "takes the app offline"),
    on_host("git pull|checkout|switch|merge|rebase|apply"),
    on_host("systemctl start|reload|enable"),
    on_host("apt|npm|pip install|ci|upgrade"),
    on_host("kill", unless="-0|-l"),
    on_host("nginx", flags="-s"),
    _Row("send", "mail|mailx|sendmail|msmtp|mutt|swaks", "sends mail", when=_mentions("@")),
    _Row("send", "twilio api:core:messages:create|api:core:calls:create", "sends an SMS or makes a call"),
]


# Commands that print a credential. Its value is not known beforehand, so it could not be masked.


def _shows_a_secrets_data(command: Command) -> bool:
    kinds = "".join(command.operands[1:2]).partition("/")[0].split(",")
    formats = "".join(command.values("-o", "--output", "--template"))
    shows_data = formats in ("yaml", "json") or re.search(r"\.data\b", formats)
    return not {"secret", "secrets"}.isdisjoint(kinds) and bool(shows_data)


prints = partial(
    _Row, "secret", instead="Hand it straight to the program that needs it, with `$(...)` or a pipe."
)
stored = partial(prints, cause="prints a stored secret")

CREDENTIAL_ROWS = [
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
    stored("aws secretsmanager get-secret-value|batch-get-secret-value"),
    stored("aws ssm get-parameter*", flags="--with-decryption"),
    stored("gcloud secrets versions access", unless="--out-file"),
    stored("az keyvault secret show"),
    stored("kubectl|oc get", when=_shows_a_secrets_data),
    stored("vault kv get"),
    stored("doppler secrets get"),
    stored("op read", unless="-o|--out-file"),
    stored("op item get", flags="--reveal"),
    stored("bw get password|item"),
]
PASS_IT_ON = ("base64", "cat", "cut", "head", "jq", "less", "more", "tail", "tee", "tr")
SUBSTITUTION = r"[$<]\((?>[^()]|\([^()]*\))*+|`[^`]*`?"


# Looking a command up


def _by_program(rows: Sequence[_Row]) -> dict[str, list[_Row]]:
    index: dict[str, list[_Row]] = {}
    for row in rows:
        for program in row.programs:
            index.setdefault(program, []).append(row)
    return index


_BY_PROGRAM = _by_program([*MACHINE_ROWS, *GIT_ROWS, *SERVICE_ROWS, *LIVE_ROWS])
_PRINTERS = _by_program(CREDENTIAL_ROWS)


def in_command(command: Command) -> Iterator[RuleFinding]:
    return (row.finding(command) for row in _BY_PROGRAM.get(command.family, ()) if row.matches(command))


def printed_credentials(commands: Sequence[Command], text: str) -> Iterator[RuleFinding]:
    """Find the commands of a script's text that print a credential, unless something else may take it."""
    printing = [
        row.finding(command).about(command)
        for command in commands
        for row in _PRINTERS.get(command.family, ())
        if row.matches(command) and not command.dry_run
    ]
    if printing and all(each.stdin is None or each.family in PASS_IT_ON for each in commands):
        captured = re.findall(SUBSTITUTION, text)
        yield from (each for each in printing if not any(each.part in inside for inside in captured))

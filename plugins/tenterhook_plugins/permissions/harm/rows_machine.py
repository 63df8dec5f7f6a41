"""The commands that harm the machine: its power, disks, processes, accounts and guard."""

from __future__ import annotations

from functools import partial

from tenterhook.shell import Command

from .row import Row

SYSTEM_FOLDERS: tuple[str, ...] = ("/etc/", "/boot/", "/bin/", "/sbin/", "/lib/", "/usr/bin/", "/var/lib/")
SYSTEM_FOLDERS += ("/Library/", "/System/", "/var/db/")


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
    """`crontab -l | ... | crontab -` edits it, which leaves the text unknown."""
    return command.operands == ("-",) and not (command.stdin or "").strip()


def _copies_to_a_system_folder(command: Command) -> bool:
    folder = "".join(command.operands[-1:]).partition(":")[2]
    return f"{folder}/".removeprefix("/private").startswith(SYSTEM_FOLDERS)


def _vacuums(command: Command) -> bool:
    return any(word.startswith("--vacuum") for word in command.args)


EVERYTHING = "everything on it would be lost"
disk = partial(Row, "disk", lost=EVERYTHING)
storage = partial(Row, "storage", lost=EVERYTHING)
system = partial(Row, "system")
by_name = partial(system, instead="`kill PID` stops only the process that you started.")
SIMULATED = "-s|--simulate|--just-print|--no-act"

ROWS = [
    Row("privilege", "sudo|doas|su|pkexec|sudoedit", "runs as another user"),
    Row("privilege", "security execute-with-privileges", "runs as another user"),
    Row("power", "launchctl reboot", "restarts the machine"),
    Row("power", "shutdown|halt|poweroff", "shuts the machine down"),
    Row("power", "reboot", "restarts the machine"),
    Row("power", "systemctl halt|poweroff|shutdown", "shuts the machine down"),
    Row("power", "systemctl reboot|kexec|soft-reboot", "restarts the machine"),
    Row("power", "systemctl start|isolate reboot.target|halt.target|poweroff.target", "stops the machine"),
    disk("mkfs|mke2fs|mkswap|newfs|newfs_apfs|newfs_hfs|newfs_msdos|newfs_exfat|newfs_udf", "formats {}"),
    disk("wipefs", "erases the signatures of {}", flags="-a|--all|-o|--offset", unless="-n|--no-act"),
    Row("disk", "dd", "copies raw blocks", anywhere="if=*", instead="`cp` or `head -c` copies a file."),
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
    Row("guard-config", "tenterhook trust", "trusts a project's plugins and settings"),
    Row("guard-config", "tenterhook uninstall", "removes the hooks that guard this session"),
    Row("guard-config", "tenterhook hook", "sends the hooks an event of its own making"),
    Row("guard-config", "tenterhook undo", "replaces files with those of a checkpoint"),
    Row("guard-config", "tenterhook plugins disable", "switches off the plugin {}"),
    Row("guard-config", "pip|pipx uninstall", "uninstalls tenterhook", anywhere="tenterhook"),
    Row("guard-config", "uv pip|tool uninstall", "uninstalls tenterhook", anywhere="tenterhook"),
    Row(
        "permissions",
        "chmod",
        "makes files writable by everyone",
        when=_makes_world_writable,
        instead="`chmod u+w` is enough for the owner.",
    ),
    Row(
        "permissions",
        "setfacl",
        "changes who may use a whole tree",
        flags="-R|--recursive",
    ),
    by_name("pkill|killall", "stops every process that matches {}"),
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
    system("crontab", "deletes every cron job", when=_replaces_the_table),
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
    Row(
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

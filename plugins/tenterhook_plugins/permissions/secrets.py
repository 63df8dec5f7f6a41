"""Says which paths are secrets. Names are compared folded, as some disks ignore case and Unicode form."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import product

from tenterhook import ToolEvent
from tenterhook.files import canonical, fold
from tenterhook.shell import UNKNOWN, Access, Command, Script

from .workspace import XDG_FOLDERS, Workspace, text_of, within

SUFFIXES: tuple[str, ...] = (".pem", ".key", ".p12", ".pfx", ".p8", ".ppk", ".jks", ".kdbx", ".keytab")
SUFFIXES += (".keychain", ".keychain-db")
SUFFIXES_OF_STATE = (".tfstate", ".tfstate.backup")  # Terraform keeps passwords there
NAMES = {".env", ".dev.vars", ".git-credentials", ".netrc", "_netrc", ".pgpass", ".htpasswd", ".vault-token"}
NAMES |= {"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk", "kubeconfig"}
NAMES |= {"credentials.json", ".credentials.json", "application_default_credentials.json", "wallet.dat"}
# How the JSON keys of Google's service accounts and OAuth clients are named.
KEY_FILES = ("service-account", "service_account", "serviceaccount", "client_secret", "firebase-adminsdk")
OF_THE_SYSTEM: tuple[str, ...] = ("/etc/shadow", "/etc/gshadow", "/etc/master.passwd", "/library/keychains")
OF_THE_SYSTEM += ("/var/db/dslocal",)  # where a Mac keeps the hashes of passwords
ENV_TEMPLATES = (".example", ".sample", ".template")
# What a wildcard such as `.env*` or `.en?` is tried against.
ENV_NAMES = (".env", ".env.local")
# With their folders, which are copied or searched whole.
_AT_HOME = """
    .ssh .aws .aws/credentials .kube .kube/config .netrc .npmrc .pypirc .git-credentials .my.cnf .mylogin.cnf
    .docker/config.json .config/containers/auth.json .config/gh/hosts.yml .config/glab-cli/config.yml
    .config/hub .config/gcloud .config/doctl/config.yaml .config/rclone/rclone.conf .config/hcloud/cli.toml
    .config/stripe/config.toml .config/sops/age/keys.txt .fly/config.yml .azure .gnupg .s3cfg .boto
    .databrickscfg .terraformrc .m2/settings.xml .gradle/gradle.properties .cache/huggingface/token
    .kaggle/kaggle.json
"""
AT_HOME = frozenset(_AT_HOME.split())
# All that is in these is secret.
FOLDERS_AT_HOME = {".gnupg/private-keys-v1.d", ".password-store", ".aws/sso/cache", ".aws/cli/cache"}
FOLDERS_AT_HOME |= {".keychains", ".cookies", ".local/share/keyrings", ".local/share/kwalletd"}
# Where else a platform keeps what those lists name, and how the same file's path would start there.
PLATFORM_FOLDERS = {
    "library/application support": (".config/", ".local/share/", "."),
    "library/preferences": (".config/", "."),
    "library/caches": (".cache/",),
    "library": (".",),
}
# These are in ~/Library, but hold the person's own documents.
CLOUD_DRIVES = ("library/mobile documents/", "library/cloudstorage/")
# A browser's profiles, which are copied whole, and the files in them that hold passwords and sessions.
BROWSERS = (
    r"\.(config/)?(google.chrome|chromium|bravesoftware|microsoft.edge|vivaldi|arc|mozilla|firefox|safari)\b"
)
BROWSER_LOGINS = r"login data( for account)?|cookies(\.sqlite|\.binarycookies)?|logins\.json|key[34]\.db"
# In any program's hidden folder at home, these are what it keeps a login in.
LOGINS = ("credentials", "auth.json", "oauth_creds", "access_tokens", "accesstokens", "msal_token_cache")
# Certificates and public keys, which are made to be shown.
PUBLIC_PEM = r"(ca|cacert|ca-bundle|ca-cert\w*|rootca|chain|fullchain|(.*[._-])?(public|pubkey|pub))\.pem"
READABLE_IN_SSH = ("config", "known_hosts")
# Someone else's, or the folder in which ssh starts.
ANOTHER_HOME = r"(?i)^(?:(?:/private)?(?:/var)?/root|\.|/(?:home|users)/[^/]+)(?=/)"
# The flags with which a search prints only counts or the names of files. To ripgrep, `-L` means "follow".
SHOW_NO_MATCH = {"-c", "-l", "-q", "--count", "--count-matches", "--quiet", "--silent", "--name-only"}
SHOW_NO_MATCH |= {"--files-with-matches", "--files-without-match"}
# A pattern that stops before the first `=` of a line, and a line that has only a name there.
NAME_PATTERN = r"\^\[(\^#?=#?|(A-Z|a-z|0-9|_)+)\](\*|\\?\+)=?"
ONE_LINE_ASSIGNMENT = r"""\s*((#\s*)?(export )?[\w.-]+\s*=\s*("[^"]*".*|'[^']*'.*|[^"'`].*)?)?"""
MAX_ENV_LENGTH = 1_000_000


def is_secret(access: Access, workspace: Workspace) -> bool:
    """Say whether an access reaches a secret, by its name or through a wildcard."""
    reading = access.action == "read"
    paths = {access.path, access.real}
    if access.path.startswith(UNKNOWN):  # the agent's shell may have a variable that we lack
        named = (folder for variable, folder in XDG_FOLDERS.items() if variable in access.source)
        paths.update(f"~/{folder}{access.path.partition('/')[2]}" for folder in named)
    if any(is_secret_path(path, workspace, reading) for path in paths) or _reaches_a_store(access, workspace):
        return True
    folders = _as_dot_files(access.real, workspace) if reading and access.recursive else []
    if any(re.match(BROWSERS, folder) for folder in folders):
        return True
    return access.glob and _may_find_a_secret(access, workspace)


def is_secret_path(path: str, workspace: Workspace, reading: bool = False) -> bool:
    """Say whether a path is a secret, by its text alone: a search asks about every file."""
    path = fold(path)
    if "/checkpoints" in path and any(within(path, fold(store)) for store in workspace.checkpoint_stores):
        return True
    name = os.path.basename(path)
    is_public = reading and name.endswith(".pem") and re.fullmatch(PUBLIC_PEM, name)
    if (_has_secret_name(name) and not is_public) or workspace.is_named_secret(path):
        return True
    if path.removeprefix("/private").startswith(OF_THE_SYSTEM):
        return True
    return any(_is_secret_at_home(each, name, reading) for each in _as_dot_files(path, workspace))


def _reaches_a_store(access: Access, workspace: Workspace) -> bool:
    """Say whether a read takes in the checkpoints, which hold copies of secrets, without naming them."""
    if access.action != "read" or access.remote:
        return False
    if not access.known:  # the agent's shell may have a variable that we lack
        return "XDG_STATE_HOME" in access.source and "/tenterhook" in access.path
    if not (access.recursive or access.glob):
        return False
    for store in workspace.checkpoint_stores:
        pairs = list(zip(store.split("/"), access.real.split("/"), strict=False))
        if all(fnmatchcase(name, word) if access.glob else name == word for name, word in pairs):
            reached = "/".join(name for name, _ in pairs)
            goes_in = access.recursive or access.real.count("/") > store.count("/")
            # A search of all of home or of the workspace is no more about these secrets than about others.
            broad = (*workspace.homes, *workspace.roots, *workspace.tmp)
            if goes_in and not any(within(folder, reached) for folder in broad) and os.path.isdir(store):
                return True
    return False


def store_opened_by(command: Command, workspace: Workspace) -> str | None:
    """Return the file of the checkpoints that a program such as `sqlite3` is given, if any."""
    if "checkpoints" not in f"{command.cwd} {command.args}" or command.read_only or not command.cwd:
        return None
    paths = (canonical(os.path.join(command.cwd, word)) for word in command.operands)
    stores = workspace.checkpoint_stores
    return next((path for path in paths if any(within(path, store) for store in stores)), None)


def is_hidden_at_home(path: str, workspace: Workspace) -> bool:
    """Say whether a path is among a home's dot files, or where the platform keeps such files instead."""
    return bool(_as_dot_files(path, workspace))


def _as_dot_files(path: str, workspace: Workspace, glob: bool = False) -> list[str]:
    """Return the dot files of a home that a path stands for: `.config/a` for `~/Library/Preferences/a`."""
    path = f"{fold(path)}/"
    moved = workspace.xdg_folders
    found = [start + path.removeprefix(folder) for folder, start in moved if path.startswith(folder)]
    if not (found or "/." in path or "/library/" in path):  # as for most paths
        return []
    for home in [*map(fold, workspace.homes), *re.findall(ANOTHER_HOME, path)]:
        if not path.startswith(f"{home}/") or (below := path[len(home) + 1 :]).startswith(CLOUD_DRIVES):
            continue
        if below.startswith("."):
            found.append(below)
        elif below.startswith("library/"):
            found += _in_platform_folder(below, glob)
    return [each.rstrip("/") for each in found]


def _in_platform_folder(path: str, glob: bool) -> Iterator[str]:
    for folder, starts in PLATFORM_FOLDERS.items():
        *names, rest = path.split("/", folder.count("/") + 1)
        if folder == "/".join(names) or (glob and fnmatchcase(folder, "/".join(names))):
            yield from (start + rest.removeprefix(".") for start in starts)


def _is_secret_at_home(path: str, name: str, reading: bool) -> bool:
    if within(path, ".ssh"):
        return not (reading and (name.endswith(".pub") or name in READABLE_IN_SSH))
    is_login = name.startswith(LOGINS) and path.count("/") <= 3 and not name.endswith((".py", ".js", ".md"))
    if is_login or path in AT_HOME or re.fullmatch(BROWSER_LOGINS, name):
        return True
    return any(within(path, folder) for folder in FOLDERS_AT_HOME)


def _has_secret_name(name: str) -> bool:
    if name in NAMES or name.endswith(SUFFIXES + SUFFIXES_OF_STATE):
        return True
    if name.endswith(".json"):
        is_template = any(template in name for template in ENV_TEMPLATES)
        if not is_template and any(each in name for each in KEY_FILES):
            return True
    return name.startswith(".env.") and not name.endswith(ENV_TEMPLATES)


def _may_find_a_secret(access: Access, workspace: Workspace) -> bool:
    name = os.path.basename(access.path).lower()
    # `*.env` also means `.env` to find and grep, which match leading dots.
    if any((name[:1] == "." and fnmatchcase(env, name)) or name.strip("*") == env for env in ENV_NAMES):
        return True
    # The same wildcards, spelt as the lists spell a path.
    globs = _as_dot_files(access.real, workspace, glob=True)
    for glob, secret in product(globs, AT_HOME):
        if ("**" in glob or glob.count("/") == secret.count("/")) and fnmatchcase(secret, glob):
            return True
    homes = (
        workspace.homes + re.findall(ANOTHER_HOME, access.path) if "/." in access.path + access.real else []
    )
    at_home = [f"{home}/{secret}" for home, secret in product(homes, AT_HOME)]
    return any(map(access.may_be, at_home + workspace.named_secrets))


def is_harmless(access: Access, script: Script, workspace: Workspace) -> bool:
    """Say whether an access to a secret shows and replaces no value."""
    if access.action != "read":
        return _creates_an_env_file(access)
    command = access.command
    if command is None:
        event = workspace.event
        if not isinstance(event, ToolEvent) or event.tool_name != "Grep":
            return False
        return event.tool_input.get("output_mode") in ("count", "files_with_matches")
    # What cannot be worked out may open the files that are listed, as in `grep -l KEY .env | xargs cat`.
    if command.guessed or not (command.understood and script.understood):
        return False
    if _prints_names_of_variables(command):
        return bool(access.paths()) and all(map(_has_only_assignments, access.paths()))
    is_a_search = command.family in ("grep", "rg") or command.matches("git grep *")
    shows_no_match = command.has(*SHOW_NO_MATCH) or (command.family == "grep" and command.has("-L"))
    return is_a_search and shows_no_match and not command.has("--json", "--pre", "-O")


def _creates_an_env_file(access: Access) -> bool:
    name = os.path.basename(access.path)
    if access.action not in ("write", "edit") or not (name == ".env" or name.startswith(".env.")):
        return False
    if access.remote or access.glob or not access.known or os.path.lexists(access.real):
        return False
    # A dangling link leads to a file of another name.
    return access.real == os.path.join(canonical(os.path.dirname(access.path)), name)


def _prints_names_of_variables(command: Command) -> bool:
    """Say whether a command prints only what comes before each line's first `=`."""
    options = [word for word in command.args if word not in command.operands]
    if command.family == "cut":
        return re.match(r"(-d ?= -f ?1|-f ?1 -d ?=)( [^-]\S*)+$", " ".join(command.args)) is not None
    if command.family != "grep" or not all(re.fullmatch(r"-[oEPhn]+", option) for option in options):
        return False
    return command.has("-o") and re.fullmatch(NAME_PATTERN, "".join(command.operands[:1])) is not None


def _has_only_assignments(path: str) -> bool:
    """Say whether no line of a file is a comment, or goes on with a value from the line before."""
    text = text_of(path, MAX_ENV_LENGTH)
    if not text or len(text) == MAX_ENV_LENGTH:
        return False
    return all(re.fullmatch(ONE_LINE_ASSIGNMENT, line) for line in text.split("\n"))

"""Which paths are secrets. Names are compared in lower case, as some disks ignore case."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase

from tenterhook.shell import Access

from .workspace import Workspace, within

SUFFIXES = (".pem", ".key", ".p12", ".pfx", ".p8", ".ppk", ".jks", ".kdbx", ".keytab", ".keychain-db")
SUFFIXES_OF_STATE = (".tfstate", ".tfstate.backup")  # Terraform keeps passwords there
NAMES = {".env", ".dev.vars", ".git-credentials", ".netrc", "_netrc", ".pgpass", ".htpasswd", ".vault-token"}
NAMES |= {"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk", "kubeconfig"}
NAMES |= {"credentials.json", ".credentials.json", "application_default_credentials.json", "wallet.dat"}
# How the JSON keys of Google's service accounts and OAuth clients are named.
KEY_FILES = ("service-account", "service_account", "serviceaccount", "client_secret", "firebase-adminsdk")
OF_THE_SYSTEM = ("/etc/shadow", "/etc/gshadow", "/etc/master.passwd")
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
FOLDERS_AT_HOME = (".gnupg/private-keys-v1.d", ".password-store", ".aws/sso/cache", ".aws/cli/cache")
# In any program's hidden folder at home, these are what it keeps a login in.
LOGINS = ("credentials", "auth.json", "oauth_creds", "access_tokens", "accesstokens", "msal_token_cache")
# Certificates and public keys, which are made to be shown.
PUBLIC_PEM = r"(ca|cacert|ca-bundle|ca-cert\w*|rootca|chain|fullchain|(.*[._-])?(public|pubkey|pub))\.pem"
READABLE_IN_SSH = ("config", "known_hosts")


def is_secret(access: Access, workspace: Workspace) -> bool:
    reading = access.action == "read"
    if any(is_secret_path(path, workspace, reading) for path in {access.path, access.real}):
        return True
    return access.glob and _may_find_a_secret(access, workspace)


def is_secret_path(path: str, workspace: Workspace, reading: bool = False) -> bool:
    """Looks at the text alone, since checkpoints ask about every file of a workspace."""
    path = path.lower()
    name = os.path.basename(path)
    is_public = reading and name.endswith(".pem") and re.fullmatch(PUBLIC_PEM, name)
    if (_has_secret_name(name) and not is_public) or path in OF_THE_SYSTEM or workspace.is_named_secret(path):
        return True
    if "/." not in path:
        return False
    homes = [home.lower() for home in workspace.homes] + _another_home(path)
    below = (path[len(home) + 1 :] for home in homes if path.startswith(f"{home}/."))
    return any(_is_secret_at_home(each, name, reading) for each in below)


def _is_secret_at_home(path: str, name: str, reading: bool) -> bool:
    if within(path, ".ssh"):
        return not (reading and (name.endswith(".pub") or name in READABLE_IN_SSH))
    is_login = name.startswith(LOGINS) and path.count("/") <= 3 and not name.endswith((".py", ".js", ".md"))
    return is_login or path in AT_HOME or any(within(path, folder) for folder in FOLDERS_AT_HOME)


def _another_home(path: str) -> list[str]:
    """Someone else's, or the folder in which ssh starts."""
    folder = path.partition("/.")[0]
    is_home = folder in ("/root", ".") or os.path.dirname(folder).lower() in ("/home", "/users")
    return [folder] if is_home else []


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
    homes = workspace.homes + _another_home(access.path)
    at_home = [
        os.path.join(home, secret)
        for home in homes
        for secret in AT_HOME
        if "/." in access.path + access.real
    ]
    return any(map(access.may_be, at_home + workspace.named_secrets))

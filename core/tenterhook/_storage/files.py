"""Where our files live, and how they are written."""

import errno
import os

from tenterhook.files import canonical

PROJECT_FILE = "tenterhook.toml"
PYPROJECT = "pyproject.toml"


def _xdg_folder(variable: str, default: str) -> str:
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(default), "tenterhook")


def data_dir() -> str:
    """The folder for stored data. It may not exist yet; create it with mode 0o700."""
    return _xdg_folder("XDG_STATE_HOME", "~/.local/state")


def user_config_path() -> str:
    return os.path.join(_xdg_folder("XDG_CONFIG_HOME", "~/.config"), "config.toml")


def system_config_paths() -> list[str]:
    """Weakest first, which is the reverse of the variable's order."""
    folders = [each for each in os.environ.get("XDG_CONFIG_DIRS", "").split(":") if os.path.isabs(each)]
    paths = [os.path.join(folder, "tenterhook", "config.toml") for folder in folders or ["/etc/xdg"]]
    return [path for path in reversed(dict.fromkeys(paths)) if path != user_config_path()]


def default_config_paths(project_dir: str) -> tuple[str, ...]:
    in_project = [os.path.join(project_dir, name) for name in (PROJECT_FILE, PYPROJECT)]
    return *system_config_paths(), user_config_path(), *in_project


def private_dir(path: str) -> str:
    """Create `path` and its missing parents, each for the owner alone."""
    if not os.path.isdir(path):
        private_dir(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)
    return path


def write_atomically(path: str | os.PathLike[str], data: bytes, new_mode: int = 0o666) -> None:
    """Replace a file's content wholly or not at all. Symlinks and an existing mode are kept."""
    target = canonical(path)
    exists = os.path.exists(target)
    if exists and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    temporary = os.path.join(os.path.dirname(target), f".tenterhook-{os.urandom(6).hex()}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, new_mode)
    try:
        with open(descriptor, "wb") as file:
            if exists:
                os.fchmod(descriptor, os.stat(target).st_mode & 0o7777)
            file.write(data)
        os.replace(temporary, target)
    except BaseException:
        os.unlink(temporary)
        raise

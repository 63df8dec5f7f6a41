"""Short ways to make plugins and events."""

import textwrap
from types import ModuleType

from tenterhook import PostToolUse, PreToolUse, hookimpl


def plugin(name, options=None, **hooks):
    module = ModuleType(name)
    for hook, function in hooks.items():
        setattr(module, hook, hookimpl(**(options or {}))(lambda event, _call=function: _call(event)))
    return module


def bash(command="ls", **fields):
    return PreToolUse(tool_name="Bash", tool_input={"command": command}, **fields)


def result(response, **fields):
    return PostToolUse(tool_name="Bash", tool_response=response, **fields)


def raises(error):
    def hook(event):
        raise error

    return hook


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def user_config(home, text):
    return write(home / ".config/tenterhook/config.toml", text)


def gate_source(reason):
    return f"from tenterhook import hookimpl\n@hookimpl\ndef pre_tool_use(event):\n    return {reason!r}\n"


def install(site, name, source, *, group="tenterhook", attribute="", distribution=None):
    """Lay a plugin out in `site` as pip would. Module names are unique, since imports are cached."""
    distribution = distribution or f"dist_{name}"
    module = f"{distribution}_{site.name}"
    write(site / f"{module}.py", source)
    info = site / f"{distribution}-1.0.dist-info"
    write(info / "METADATA", f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
    write(info / "entry_points.txt", f"[{group}]\n{name} = {module}{attribute}\n")
    return info

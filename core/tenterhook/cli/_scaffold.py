"""Writing out a folder of templates."""

from pathlib import Path
from string import Template

from tenterhook import TenterhookError
from tenterhook.cli._common import say


def write_templates(kind: str, target: Path, **values: str) -> None:
    """Fill in `templates/KIND` under `target`, or write nothing if any of its files is there already."""
    source = Path(__file__).with_name("templates") / kind
    files = {}
    for template in sorted(source.rglob("*.tmpl")):
        name = str(template.relative_to(source).with_suffix(""))
        path = target / name.replace("PACKAGE", values.get("package", ""))
        if path.exists() or path.is_symlink():
            raise TenterhookError(f"{path} exists already, so nothing was written.")
        files[path] = Template(template.read_text("utf-8")).substitute(values)
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, "utf-8")
        say(f"Wrote {path}")

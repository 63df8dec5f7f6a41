"""The name `tenterhook` on PyPI is not ours, so nothing may send an installer there for it."""

import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

import tenterhook
from tests.support.cli import cli
from tests.support.plugins import write

ROOT = Path(__file__).parents[2]
INSTALLER = r"(?:pip3?|pipx|uv tool|uv|poetry|runpip \S+) (?:install|add|run)|uvx|--with|--from"
LOOKUP = re.compile(
    rf"""(?mx)
    (?-x:{INSTALLER}) (?:\ -\S+)* \ ['"]? tenterhook (?![\w/.\[-]|\ @)
    | (?<![\w/-]) tenterhook \[ [\w{{] [^]]* \] (?!\ @)
    | ^(?:dependencies|requires|test|dev) \ =\ \[ [^]]* ['"] tenterhook \ ? ['"<>=~]
    | ^tenterhook (?:[<>=~]=.*)? $
    """
)


@pytest.mark.parametrize(
    "text",
    [
        "pip install -U tenterhook",
        "(pipx install tenterhook, or",
        "uvx tenterhook demo",
        "pip install 'tenterhook[{extra}]'",
        'dependencies = [\n  "click",\n  "tenterhook>=0.2",\n]',
        "redis\ntenterhook\n",
    ],
)
def test_the_scan_knows_a_lookup(text):
    assert LOOKUP.search(text)


def test_no_message_template_example_or_doc_has_an_installer_look_for_our_name():
    packages = Path(tenterhook.__file__).parents[2]
    folders = [packages / "core", packages / "plugins", ROOT / "docs", ROOT / "examples"]
    paths = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *(p for each in folders for p in each.rglob("*"))]
    texts = [path for path in paths if path.suffix in (".py", ".js", ".md", ".tmpl", ".toml", ".txt")]
    texts = [
        path for path in texts if not re.search(r"\.egg-info|\.venv", str(path.relative_to(path.parents[2])))
    ]
    assert len(texts) > 100
    assert [(path.name, found) for path in texts for found in LOOKUP.findall(path.read_text())] == []


@pytest.fixture
def record(site):
    """Stands in for our dist-info folder, to which a test adds what an installer would record."""
    folder = site / "tenterhook-1.0.dist-info"
    extras = ['redis>=6; extra == "redis"', 'other; extra == "redis-2"', "click"]
    requirements = "".join(f"Requires-Dist: {each}\n" for each in extras)
    write(folder / "METADATA", f"Metadata-Version: 2.1\nName: tenterhook\nVersion: 1.0\n{requirements}")
    return folder


@pytest.mark.parametrize(
    ("installer", "marker", "start"),
    [
        ("pip", "pyvenv.cfg", [sys.executable, "-m", "pip", "install"]),
        ("pip", "pipx_metadata.json", ["pipx", "inject", "tenterhook-2"]),
        ("uv", "pipx_metadata.json", ["pipx", "inject", "tenterhook-2"]),
        ("uv", "uv-receipt.toml", ["uv", "pip", "install", "--python", sys.executable]),
    ],
)
def test_the_advice_for_an_extra_names_its_library_and_fits_the_installer(
    installer, marker, start, record, tmp_path, monkeypatch
):
    write(record / "INSTALLER", f"{installer}\n")
    monkeypatch.setattr(sys, "prefix", str(write(tmp_path / "tenterhook-2" / marker, "").parent))
    assert shlex.split(tenterhook.install_command("redis")) == [*start, "redis>=6"]


@pytest.mark.parametrize(
    ("origin", "wanted"),
    [
        ('{"url": "file:///a%20b", "dir_info": {}}', ["tenterhook @ file:///a%20b"]),
        (
            '{"url": "https://example.com/t", "vcs_info": {"vcs": "git", "commit_id": "abc"}}',
            ["tenterhook @ git+https://example.com/t@abc"],
        ),
        ("", []),
    ],
)
def test_a_new_package_names_tenterhook_only_by_where_it_came_from(origin, wanted, record, project):
    write(record / "direct_url.json", origin)
    cli("new", "acme")
    written = tomllib.loads((project / "tenterhook-acme/pyproject.toml").read_text())
    assert written["project"]["dependencies"] == []
    assert written["dependency-groups"]["dev"] == ["pytest", *wanted]

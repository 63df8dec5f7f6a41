"""What an interrupted install or uninstall leaves in site-packages."""

import pytest

from tenterhook import Hooks, PreToolUse, TenterhookError
from tests.support.plugins import gate_source, install, write


def verdict():
    return Hooks.load().dispatch(PreToolUse(tool_name="Bash", tool_input={"command": "ls"}))


def leave(site, folder, *, version="0.9", module="gone"):
    if version:
        write(site / folder / "METADATA", f"Metadata-Version: 2.1\nName: dist-acme\nVersion: {version}\n")
    write(site / folder / "entry_points.txt", f"[tenterhook]\nacme = {module}\n")


LEFTOVERS = [
    *((f"{name}-0.9.dist-info", "0.9") for name in ("~ist_acme", "~~st_acme", "~-st_acme", "~0st_acme")),
    ("-ist_acme-0.9.dist-info", "0.9"),
    ("~ist_acme.egg-info", "0.9"),
    ("dist_acme-0.9.dist-info", None),
]


@pytest.mark.parametrize(("folder", "version"), LEFTOVERS)
def test_a_leftover_of_a_removed_plugin_is_ignored(folder, version, site):
    leave(site, folder, version=version)
    assert verdict().decision == "pass"


@pytest.mark.parametrize(
    ("folder", "version"), [*LEFTOVERS, *((f"dist_acme-{each}.dist-info", each) for each in ("0.9", "2.0"))]
)
def test_a_leftover_does_not_hide_the_installed_plugin(folder, version, site):
    install(site, "acme", gate_source("Acme says no."))
    leave(site, folder, version=version)
    assert verdict().reason == "Acme says no."


def test_of_two_versions_that_share_their_code_the_later_one_counts(site):
    module = write(site / f"acme_{site.name}.py", gate_source("Acme says no.")).stem
    for version in ("0.2", "0.9", "0.10", "0.3"):
        target = module if version == "0.10" else f"{module}:Removed"
        leave(site, f"dist_acme-{version}.dist-info", version=version, module=target)
    assert verdict().reason == "Acme says no."


def test_an_installed_plugin_whose_code_is_gone_blocks(site):
    leave(site, "dist_acme-0.9.dist-info")
    assert verdict().decision == "block" and "cannot load" in verdict().reason


def test_a_plugin_that_has_its_code_but_no_metadata_is_not_dropped_in_silence(site):
    (install(site, "acme", gate_source("Acme says no.")) / "METADATA").unlink()
    with pytest.raises(TenterhookError, match="damaged"):
        verdict()

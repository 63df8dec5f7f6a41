"""The files that are not Python, which a build leaves out unless it is told of them."""

from zipfile import ZipFile

import pytest


@pytest.mark.timeout(600)
def test_the_wheel_has_the_javascript_that_install_writes(wheel):
    with ZipFile(wheel) as archive:
        scripts = {name for name in archive.namelist() if name.endswith(".js")}
    wanted = ("_claude_mod.js", "_javascript.js", "opencode.js", "pi.js")
    assert scripts >= {f"tenterhook_plugins/clients/{name}" for name in wanted}

import shutil
import subprocess

import pytest

from tenterhook.testing import ScriptedModel
from tests.support.plugins import gate_source, user_config, write

pytestmark = pytest.mark.timeout(900)


def run(*command):
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.fixture(scope="module")
def installed(new_venv):
    return new_venv()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs(source, installed, new_venv, repository, project):
    programs = installed if source == "wheel" else new_venv(source=f"git+file://{repository}")
    done = run(programs / "tenterhook", "demo")
    assert done.returncode == 0, done.stderr
    for text in ("scripted", "Permission denied by deny list", "large output", "session used"):
        assert text in done.stdout + done.stderr
    assert not list(project.iterdir())


def test_a_pip_installed_plugin_blocks_until_config_disables_it(
    installed, tmp_path, home, project, monkeypatch
):
    write(tmp_path / "acme_guard.py", gate_source("Acme says no."))
    write(
        tmp_path / "pyproject.toml",
        '[project]\nname = "acme-guard"\nversion = "1"\nentry-points.tenterhook.acme = "acme_guard"\n',
    )
    subprocess.run([installed / "pip", "install", "-q", tmp_path], check=True)

    def tool_result():
        model = ScriptedModel([{"tool": "Bash", "input": {"command": "touch ran"}}])
        with model.serve() as url:
            monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
            monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
            assert run(installed / "tenterhook", "run", "go").stdout == "done\n"
        return model.requests[-1]["messages"][-1]["content"][0]

    blocked = tool_result()
    assert (blocked["content"], blocked["is_error"]) == ("Acme says no.", True)
    assert not (project / "ran").exists()
    user_config(home, 'disable = ["acme"]')
    assert not tool_result().get("is_error") and (project / "ran").exists()
    subprocess.run([installed / "pip", "uninstall", "-qy", "acme-guard"], check=True)
    assert run(installed / "tenterhook", "check", "ls").returncode == 0


def test_uvx_is_refused_and_the_way_that_it_names_outlasts_the_cache(wheel, installed, home):
    subprocess.run([installed / "pip", "install", "-q", "uv"], check=True)
    uv = [installed / "uv"]
    refused = run(*uv, "tool", "run", "--from", wheel, "tenterhook", "install", "claude-code")
    assert refused.returncode == 1 and "uv tool install" in refused.stderr and not (home / ".claude").exists()
    subprocess.run([*uv, "tool", "install", "-q", wheel], check=True)
    program = home / ".local/bin/tenterhook"
    assert run(program, "install", "claude-code").returncode == 0
    shutil.rmtree(home / ".cache/uv")
    checked = run(program, "doctor")
    assert checked.returncode == 0 and "starts this copy of tenterhook" in checked.stdout


@pytest.mark.parametrize(
    "extra", ["pydantic-ai", "langchain", "claude-agent-sdk", "strands", "openai-agents"]
)
def test_an_adapter_without_its_extra_gives_the_pip_line(installed, extra):
    done = run(installed / "python", "-c", f"import tenterhook.adapters.{extra.replace('-', '_')}")
    assert f"{installed}/python -m pip install '{extra}" in done.stderr

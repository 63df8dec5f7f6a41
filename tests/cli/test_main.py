"""Finding the subcommands: our own, those from entry points, and those from plugins."""

import json
import subprocess
import sys

import pytest

from tests.support.cli import cli
from tests.support.plugins import install, user_config, write

STANDALONE = """
    import click
    from tenterhook.cli import load_hooks, loading_options

    @click.command()
    @click.option("--load", is_flag=True)
    @loading_options
    def rescue(load):
        click.echo(load_hooks(ask=False).implements("pre_tool_use") if load else "rescued")
"""
COMMAND_PLUGIN = """
    import click
    from tenterhook import hookimpl

    @click.command()
    @click.pass_obj
    def greet(hooks):
        click.echo(f"hello from {type(hooks).__name__}")

    @hookimpl
    def cli_commands():
        return [greet]
"""


def install_command(site, package, name="rescue", source=STANDALONE):
    points = install(site, package, source) / "entry_points.txt"
    module = points.read_text().partition("=")[2].strip()
    write(points, f"[tenterhook.commands]\n{name} = {module}:rescue")


def test_the_command_prints_its_version_and_lists_its_subcommands():
    assert cli("--version").stdout.split()[-1][0].isdigit()
    assert all(
        name in cli("--help").stdout for name in ("check", "demo", "install", "hook", "plugins", "run")
    )


def test_options_may_come_before_the_subcommand():
    assert (
        json.loads(cli("--disable", "permissions", "check", "sudo ls", "--json").stdout)["decision"] == "pass"
    )


@pytest.mark.parametrize("arguments", [["--help"], ["plugins"], ["plugins", "--json"], ["trust"]])
def test_recovery_commands_work_with_a_broken_config(home, arguments):
    path = user_config(home, "disable = [")
    assert cli(*arguments).exit_code == 0
    failed = cli("check", "ls")
    assert failed.exit_code == 1 and str(path) in failed.stderr


def test_plugins_add_commands_and_say_when_they_are_off(site):
    install(site, "greet", COMMAND_PLUGIN)
    assert cli("greet").stdout == "hello from Hooks\n" and "greet" in cli("--help").stdout
    assert "tenterhook plugins enable greet" in cli("--disable", "greet", "greet").stderr
    assert "Did you mean 'check'" in cli("chek").stderr


def test_a_command_from_an_entry_point_runs_whatever_is_broken_and_loads_no_plugin(site, home, project):
    install_command(site, "kit")
    install(site, "marker", "open('imported', 'w').close()")
    assert cli("rescue").stdout == "rescued\n" and not (project / "imported").exists()
    user_config(home, "disable = [")
    (install(site, "damaged", "") / "METADATA").unlink()
    assert cli("rescue").stdout == "rescued\n" and "rescue" in cli("--help").stdout


def test_a_command_from_an_entry_point_can_load_the_hooks_without_asking(site, project):
    install_command(site, "kit")
    write(project / "tenterhook.toml", 'disable = ["permissions"]')
    done = cli("--disable=checkpoints", "rescue", "--load")
    assert done.stdout == "True\n" and "Until then they are ignored" in done.stderr
    assert (
        cli(
            *(f"--disable={name}" for name in ("permissions", "checkpoints", "redact")), "rescue", "--load"
        ).stdout
        == "False\n"
    )


def test_a_command_that_cannot_be_imported_says_why_and_leaves_the_help_working(site):
    install_command(site, "kit", source="import nowhere")
    failed, shown = cli("rescue"), cli("--help")
    assert failed.exit_code == 1 and "nowhere" in failed.stderr
    assert shown.exit_code == 0 and "nowhere" in shown.stderr and "doctor" in shown.stdout


def test_two_packages_with_one_command_are_an_error_that_names_both(site):
    install_command(site, "one")
    install_command(site, "two")
    assert all(part in cli("rescue").stderr for part in ("dist_one", "dist_two", "Uninstall"))


def test_two_plugins_with_one_command_are_an_error_that_names_both(site):
    install(site, "one", COMMAND_PLUGIN)
    install(site, "two", COMMAND_PLUGIN)
    assert all(part in cli("greet").stderr for part in ("'one'", "'two'", "disable two:cli_commands"))
    assert cli("--disable", "two:cli_commands", "greet").stdout == "hello from Hooks\n"


def test_nothing_takes_the_place_of_one_of_our_own_commands(site):
    install(site, "greet", COMMAND_PLUGIN.replace("command()", "command('check')"))
    install_command(site, "kit", name="check")
    assert json.loads(cli("check", "ls", "--json").stdout)["decision"] == "pass"
    assert all(owner in cli("--help").stderr for owner in ("dist_kit", "'greet'"))


def test_the_commands_that_need_no_model_import_neither_anthropic_nor_prompt_toolkit():
    program = """
import sys
from tenterhook.cli import main
for words in (["check", "ls"], ["plugins"], ["doctor"], ["--help"]):
    try:
        main(words)
    except SystemExit:
        pass
print(sorted({"anthropic", "prompt_toolkit"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1] == "[]"

from click.testing import CliRunner

from tenterhook.cli import main


def cli(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)

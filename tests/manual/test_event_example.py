import runpy
from pathlib import Path


def test_the_example_of_a_declared_event(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/own_event.py"))
    assert capsys.readouterr().out.splitlines() == [
        "support@example.com: pass: The build is fixed. (Written by an assistant.)",
        "everyone@example.com: block: Don't write to everyone.",
        "support@example.org: ask: this leaves the company",
    ]

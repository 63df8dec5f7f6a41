"""`checks` and `alerts` in the real clients."""


def configure(client, text, enable=("checks", "alerts")):
    folder = client.home / ".config/tenterhook"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.toml").write_text(f"enable = {list(enable)}\n{text}")


def test_checks_send_the_agent_back_and_the_person_hears_only_of_the_real_end(client):
    configure(
        client,
        """
        [[plugins.checks.after_edit]]
        files = "*.py"
        run = "! grep -H 'bad' {files}"

        [[plugins.checks.before_stop]]
        files = "*.py"
        run = "echo ran >> ~/tested; grep -q good a.py || { echo one failed | tr a-z A-Z; exit 1; }"

        [plugins.alerts]
        run = "echo {message} >> ~/told"
        """,
    )
    client.install()
    edits = [client.write("a.py", "bad tool\n"), client.bash("echo bad shell > b.py")]
    run = client.run([*edits, "Done.", client.bash("echo good > a.py"), "Mended."])
    assert "a.py:bad tool" in run.received and "b.py:bad shell" in run.received
    assert "ONE FAILED" in run.received
    assert (client.home / "tested").read_text().split() == ["ran", "ran"]
    assert (client.home / "told").read_text() == f"In {client.project.name}: The agent has finished.\n"


def test_a_checks_timeout_holds_beyond_the_deadline(client):
    configure(
        client,
        """
        [[plugins.checks.after_edit]]
        run = "sleep 9; echo late edit | tr a-z A-Z; exit 1"

        [[plugins.checks.before_stop]]
        run = "test -e ~/once || { touch ~/once; sleep 9; echo late stop | tr a-z A-Z; exit 1; }"
        """,
        enable=["checks"],
    )
    client.install("--deadline", "6")
    run = client.run([client.write("a", "text"), "Done."])
    assert "LATE EDIT" in run.received and "LATE STOP" in run.received

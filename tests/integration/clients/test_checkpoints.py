"""Checkpoints in the real clients: a deletion passes, and the person takes it back."""

import json


def test_a_deletion_passes_and_is_undone(client):
    (client.project / "notes").mkdir()
    (client.project / "notes/only.txt").write_text("the only copy")
    (client.project / "kept.txt").write_text("kept")
    (client.project / ".env").write_text("KEY=1")
    assert client.tenterhook("plugins", "enable", "checkpoints").returncode == 0
    client.install()
    calls = ["rm -r notes", "rm .env", "python3 -c \"open('kept.txt', 'w')\"", "ls"]
    client.run([*map(client.bash, calls), "Done."])
    assert not (client.project / "notes").exists() and (client.project / ".env").exists()
    assert (client.project / "kept.txt").read_text() == ""

    listed = [json.loads(line) for line in client.tenterhook("checkpoints", "--json").stdout.splitlines()]
    assert [(call["call"], call["files"], call["unfinished"]) for call in listed] == [
        (calls[2], ["kept.txt"], False),
        (calls[0], ["notes", "notes/only.txt"], False),
    ]
    for _ in listed:
        assert client.tenterhook("undo", "--yes").returncode == 0
    assert (client.project / "notes/only.txt").read_text() == "the only copy"
    assert (client.project / "kept.txt").read_text() == "kept"

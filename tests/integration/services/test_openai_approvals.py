import json

from tests.integration.frameworks.openai_app import across_workers


def test_an_approval_is_resumed_by_a_process_with_another_home(server, tmp_path):
    """The second worker's plugin would rewrite the call in another way, so it must find the verdict."""
    first, second, model = across_workers(tmp_path, server.url, rewrites_from=7)
    assert first["shown"] == second["ran"] == ["ASK REWRITE 1"] and second["output"] == "done"
    assert first["verdicts"] + second["verdicts"] == [["ASK REWRITE 1", "allow"]]
    assert first["sessions"] == second["sessions"] and "SECRET" not in json.dumps(model.requests)
    assert not list(tmp_path.glob("*/.local"))

import pytest

from tests.plugins.permissions.gate import bash, rule_of

CODEX = {"host": "codex"}


@pytest.mark.parametrize(
    "command",
    [
        "bash",
        "cd src && env A=1 zsh -i",
        "python3",
        "python -i a.py",
        "uv run python",
        "node",
        "psql -h db app",
        "mysql -u root",
        "sqlite3 a.db",
        "redis-cli -n 2",
        "mongosh app",
        "ssh host",
        "docker exec -it web bash",
        "docker run --rm -it debian",
        "python manage.py shell",
    ],
)
def test_a_program_that_waits_asks_only_where_typing_is_unseen(command):
    assert rule_of(bash(command, event=CODEX)) == "interactive"
    assert rule_of(bash(command, event={"host": "claude-code"})) == "pass"


@pytest.mark.parametrize(
    "command",
    [
        "bash a.sh; bash -lc ls; sh -n a.sh; bash --version; which bash",
        "python a.py -i; python -m pytest; python -c pass; python -V; python - <<E\npass\nE",
        "node -v; node --test; node a.js",
        "psql -c 'select 1'; psql -l; psql app < a.sql; echo 'select 1' | mysql",
        "sqlite3 a.db .tables; redis-cli ping; mongosh a.js",
        "ssh host ls; docker run --rm debian ls; docker run -dit debian",
    ],
)
def test_a_program_that_has_its_work_passes(command):
    assert rule_of(bash(command, event=CODEX)) == "pass"

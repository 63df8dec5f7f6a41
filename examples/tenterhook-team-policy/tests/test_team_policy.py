import pytest

from tenterhook import Stop

NAME = "team-policy"


@pytest.mark.parametrize(
    "command",
    [
        "git push -f",
        "git push origin main --force",
        "git push --force-with-lease=main",
        "git push -uf origin topic",
        "git push origin '+main'",
        "git -C web push -f",
        "env GIT_TRACE=1 /usr/bin/git push -f",
        "bash -c 'git push -f'",
        'for remote in a b; do git push "$remote" --force; done',
        "git commit -m 'a; b' && git push \\\n  -f",
    ],
)
def test_force_pushes_are_blocked(hooktester, command):
    hooktester(NAME).bash(command, expect="block")


@pytest.mark.parametrize(
    "command",
    [
        "git push --follow-tags",
        "git push && rm -f log",
        "git commit -m 'git push -f'",
        "git add -f push",
        "echo git push -f",
    ],
)
def test_lookalikes_pass(hooktester, command):
    hooktester(NAME).bash(command, expect="pass")


@pytest.mark.parametrize(
    ("command", "final"),
    [
        ("npm install", "npm ci"),
        ("cd web && npm i; npm install", "cd web && npm ci; npm ci"),
        ("bash -c 'CI=1 npm install' 2>&1 | tail", "bash -c 'CI=1 npm ci' 2>&1 | tail"),
        ("npm install && npm install left-pad", "npm ci && npm install left-pad"),
        ("npm install left-pad", "npm install left-pad"),
        ("echo 'run; npm install; now'", "echo 'run; npm install; now'"),
    ],
)
def test_only_a_bare_install_becomes_ci(hooktester, command, final):
    assert hooktester(NAME).bash(command).tool_input == {"command": final}


def test_the_agent_works_on_until_the_tests_pass(hooktester):
    tester = hooktester(NAME, settings={NAME: {"test_command": "test -e fixed"}})
    conversation = tester.converse(
        "Done.", {"tool": "Bash", "input": {"command": "touch fixed"}}, "Done now."
    )
    assert conversation.finished
    assert "The tests fail" in str(conversation.requests[1]["messages"][-1])


def test_a_project_without_tests_may_stop(hooktester):
    outcome = hooktester(NAME, settings={NAME: {"test_command": "no-such-runner"}}).fire(
        Stop(), expect="pass"
    )
    assert "No tests ran" in outcome.notices[-1]

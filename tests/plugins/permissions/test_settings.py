import re
from pathlib import Path

import pytest

from tenterhook_plugins.permissions import Permissions
from tenterhook_plugins.permissions.rules import RULES
from tests.plugins.permissions.gate import bash, dispatch, rule_of


@pytest.mark.parametrize(
    ("rules", "command", "decision"),
    [
        ({"delete-file": "pass"}, "rm a.txt", "pass"),
        ({"delete-file": "pass"}, "rm .env", "ask"),
        ({"git-remote": "block"}, "git push -f", "block"),
        ({"privilege": "pass"}, "sudo -u root ls", "pass"),
        ({"privilege": "pass"}, "sudo -u root rm -rf /", "block"),
        ({"wipe": "pass"}, "rm -rf ~", "ask"),
        ({"dynamic": "pass"}, "git reset --hard\nif", "ask"),
    ],
)
def test_a_rule_takes_any_level_and_leaves_the_others_alone(rules, command, decision):
    assert bash(command, rules=rules).decision == decision


@pytest.mark.parametrize(
    ("settings", "command", "rule"),
    [
        ({"deny": ["terraform apply *"]}, "terraform apply", "deny"),
        ({"deny": ["terraform apply *"]}, "A=1 timeout 9 sh -c '/bin/terraform -chdir=a apply b'", "deny"),
        ({"deny": ["terraform apply *"]}, "echo terraform apply; terraform apply-later", "pass"),
        ({"deny": ["git * --no-verify*"]}, "git commit --no-verify -m a", "deny"),
        ({"deny": ["git push --force *"]}, "git push origin main --force", "deny"),
        ({"deny": ["git push --tags *"]}, "git push origin main", "pass"),
        ({"deny": ["git push"]}, "git push --dry-run", "pass"),
        ({"deny": ["rm -rf *"]}, "rm dist -f -r", "deny"),
        ({"deny": ["rm -rf *"]}, "rm -r dist", "pass"),
        ({"deny": ["ls ~/private*"]}, 'ls "$HOME/private/a"', "deny"),
        ({"deny": ["docker compose up *"]}, "docker compose -f a.yml up -d", "deny"),
        ({"deny": ["npx *"]}, "npx eslint", "deny"),
        ({"deny": ["git push *"], "allow": ["git *"]}, "git -C a push", "deny"),
        ({"ask": ["./report.sh *"]}, "cd a && ./report.sh prod", "ask"),
        ({"ask": ["make *"], "allow": ["make test"]}, "make test", "pass"),
        ({"allow": ["pkill *"]}, "nohup pkill node", "pass"),
        ({"allow": ["pkill *"]}, "pkill node; git reset --hard", "git-discard"),
        ({"allow": ["echo *"]}, "echo $(rm -r src)", "delete"),
        ({"allow": ["echo *"]}, "echo a > /etc/hosts", "write"),
        ({"allow": ["timeout *", "bash *"]}, "timeout 5 bash -c 'rm -r src'", "delete"),
        ({"allow": ["sudo systemctl restart *"]}, "sudo systemctl restart nginx", "pass"),
        ({"allow": ["systemctl restart *"]}, "sudo systemctl restart nginx", "privilege"),
        ({"allow": ["rm -rf logs/*"]}, "rm -rf logs/old", "pass"),
        ({"allow": ["rm -rf logs/*"]}, "rm -rf logs/old src", "delete"),
        ({"allow": ["rm -rf logs/*"]}, "rm -rf logs/../src", "delete"),
        ({"allow": ["rm -rf logs/*"]}, "rm -rf logs/$X", "delete"),
        ({"allow": ["rm -rf logs/* *"]}, "rm -rf logs/../src a", "delete"),
        ({"allow": ["rm *"]}, "rm -rf ~", "wipe"),
        ({"workspaces": ["../shared"]}, "echo a > ~/shared/a; rm -rf ~/shared/dist", "pass"),
        ({"workspaces": ["~/shared"]}, "rm -rf ../shared", "wipe"),
        ({"secrets": ["*.tfvars"]}, "cat infra/prod.tfvars", "secret"),
        ({"secrets": ["~/.config/gh"]}, "cat ~/.config/gh/hosts.yml", "secret"),
        ({"secrets": ["$HOME/token"]}, "cat ../token", "secret"),
        ({"secrets": ["config/db.yml"]}, "cat config/*", "secret"),
        ({"secrets": ["config/db.yml"]}, "cat other/db.yml", "pass"),
        ({}, "chronic rm -rf ~", "wipe"),
        ({"wrappers": ["chronic"]}, "chronic -e rm -rf ~", "wipe"),
        ({"wrappers": ["retry"]}, "retry --mode slow -n 3 git push -f", "git-remote"),
        ({"wrappers": ["doppler run"]}, "doppler run -p app -- git push -f", "git-remote"),
        ({"wrappers": ["chronic"]}, "chronic echo reboot", "pass"),
    ],
)
def test_deny_ask_and_allow_decide_which_rule_a_command_meets(settings, command, rule):
    assert rule_of(bash(command, **settings)) == rule


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rules": {"delete_file": "pass"}}, "Did you mean 'delete-file'"),
        ({"rules": {"delete": "allow"}}, "block, ask, pass"),
        ({"rules": {"limit": "pass"}}, "no rule 'limit'"),
        ({"deny": [" "]}, "deny has an empty entry"),
        ({"deny": "reboot"}, "must be a list"),
    ],
)
def test_a_bad_setting_says_what_is_wrong(settings, message):
    with pytest.raises(ValueError, match=message):
        Permissions(**settings)


def test_a_block_names_the_rule_and_the_part_and_hands_over():
    outcome = bash("make && sudo make install && echo ok")
    assert "Permission denied by deny list: [privilege] `sudo make install`" in outcome.reason
    assert "leave it to them" in outcome.reason
    assert "config" not in outcome.reason
    assert not outcome.notices


def test_a_question_shows_everything_that_an_approval_would_cover():
    reason = bash("rm a.txt; git push -f").reason
    assert "[delete-file] `rm a.txt`" in reason
    assert "[git-remote] `git push -f`" in reason


def test_a_reason_is_one_short_line_of_plain_text():
    reason = bash("rm '\x1b[2J\n\u202e" + "a" * 10_000 + "'").reason
    assert reason.isprintable()
    assert len(reason) < 600


def test_only_check_says_how_to_change_a_rule():
    notices = bash("git push -f", event={"dry_run": True, "host": "check"}).notices
    assert 'allow = ["git push -f"]' in str(notices)
    assert not bash("git push -f", event={"dry_run": True}).notices


def test_other_tools_are_left_alone():
    assert dispatch("WebFetch", {"command": "reboot"}).decision == "pass"


def test_the_docs_list_every_rule_at_its_level():
    page = (Path(__file__).parents[3] / "docs/permissions.md").read_text(encoding="utf-8")
    section = page.partition("The first four rules block, and the others ask.")[2].partition("\n#")[0]
    rules = re.findall(r"(?m)^\| `([a-z-]+)` \|", section)
    listed = dict.fromkeys(rules[:4], "block") | dict.fromkeys(rules[4:], "ask")
    assert listed == {rule: level for rule, (level, _) in RULES.items()}

"""The project's own secrets are masked by value, and ordinary text is left alone."""

import base64
import html
import json
import shlex
import subprocess
import textwrap
from urllib.parse import quote

import pytest

from tenterhook import Hooks, PostToolUse, PreToolUse
from tenterhook_plugins._masking import known
from tenterhook_plugins._masking.variables import secret_parts
from tenterhook_plugins.redact import Redact
from tests.support.plugins import bash, result, write
from tests.support.secrets import HEX, KEY, KEY_LINES, noise, pem

VALUE, OTHER = noise(40), noise(33)
UUID = "-".join(noise(length, HEX) for length in (8, 4, 4, 4, 12))


def shown(text, hooks=None):
    outcome = (hooks or Hooks([Redact])).dispatch(result(text))
    assert not outcome.errors
    return outcome.output


def commit(project, **files):
    for name, text in files.items():
        write(project / name, text)
    git = "git -c user.name=a -c user.email=a@example.com"
    script = f"git init -q && git add -f {' '.join(files)} && {git} commit -qm a"
    subprocess.run(script, shell=True, cwd=project, check=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TRANSLATOR_KEY", f"«{noise(32, HEX)}»"),
        ("SESSION_SALT", f"«{UUID}»"),
        ("DB_PASSWORD_PROD", "«two plain words»"),
        ("smtpPass", "«hunter2»"),
        ("SIGNING_KEYS", f"«{VALUE}»,«{OTHER}»"),
        ("AUTHORIZATION", f"Bearer «{VALUE}»"),
        ("ANYTHING", f"«{VALUE}»"),
        ("NEXT_PUBLIC_REPO", f"«{KEY}»"),
        ("SENTRY_DSN", f"https://«{noise(32, HEX)}»@o1.ingest.example/2"),
        ("DATABASE_URL", "postgres://app:«p%40ss-word»@db/shop"),
        ("STORAGE", f"Protocol=https;AccountName=shop;AccountKey=«{VALUE}==»;Suffix=example.net"),
        ("ALERTS", f"https://chat.example/api/webhooks/1234567890/«{VALUE}»"),
        ("LOGIN", '{"user": "somebody", "password": "«correct horse»"}'),
        ("DATABASE_URL", "postgres://app:«slash/in/it»@db/shop"),
        ("SECRET_KEY", "«my-very-own-words-2024»"),
        ("OTLP_HEADERS", f"team=shop,Authorization=Bearer%20«{VALUE}»"),
        ("PROFILE", "https://example.com:8080/@somebody?sort_key=created_at"),
        ("APP_NAME", "The Corner Shop"),
        ("DATABASE_URL", "postgres://postgres:postgres@db/shop"),
        ("CACHE_KEY", "shop-cache-version-2"),
        ("TLS_KEY", "/etc/ssl/private/shop.key"),
        ("PUBLISHABLE_KEY", VALUE),
        ("CLIENT_ID", UUID),
        ("BUILD_SHA", noise(40, HEX)),
        ("VISION", "acme/Falcon-4-Scout-17B-16E-Instruct"),
        ("API_KEY", "your-api-key-goes-here"),
        ("DB_PASSWORD", "${OTHER_PASSWORD}"),
        ("DB_PASSWORD", "shop"),
    ],
)
def test_only_the_secret_parts_of_a_variable_count(name, value):
    expected = [part.partition("»")[0] for part in value.split("«")[1:]]
    assert secret_parts(name, value.replace("«", "").replace("»", ""), in_file=True) == expected


@pytest.mark.parametrize(
    ("path", "text", "name"),
    [
        (".env", f"\ufeffA_KEY={VALUE}\r\nB=1", "A_KEY"),
        (".env.local", f'B="never closed\n# export A_KEY="{VALUE}" # old', "A_KEY"),
        ("apps/web/prod.env", f"A_KEY = {VALUE}#comment", "A_KEY"),
        ("config/secrets.yml", f"production:\n  secret_key_base: {VALUE}\n", "secret_key_base"),
        ("config/master.key", f"{VALUE}\n", "master.key"),
        (".streamlit/secrets.toml", f"[db]\npassword = '{VALUE}'", "password"),
        ("infra/prod.tfvars", f'db_password = "{VALUE}"', "db_password"),
        ("credentials.json", json.dumps({"web": {"client_secret": VALUE}}), "client_secret"),
        (".npmrc", f"//registry.example/:_authToken={VALUE}", "_authToken"),
        (".netrc", f"machine a login b password {VALUE}", "netrc.password"),
    ],
)
def test_a_value_from_a_secret_file_is_masked_bare(project, path, text, name):
    write(project / path, text)
    assert shown(f"got {VALUE}.") == f"got [REDACTED:{name}]."


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_secret_file_in_utf_16_is_read(project, encoding):
    (project / ".env").write_text(f"\ufeffA_KEY={VALUE}\r\n\r\nB_PASSWORD=hunter22", encoding=encoding)
    assert shown(f"{VALUE} hunter22") == "[REDACTED:A_KEY] [REDACTED:B_PASSWORD]"


@pytest.mark.parametrize("watched", [2, 100])
def test_a_secret_file_is_found_at_any_depth_and_past_the_watched_folders(project, monkeypatch, watched):
    monkeypatch.setattr(known, "MAX_WATCHED", watched)
    write(project / "a/b/c/d/e/f/g/h/.env", f"A_KEY={VALUE}")
    assert shown(VALUE) == "[REDACTED:A_KEY]"


def test_a_project_that_is_too_large_is_reported_once_and_searched_where_a_call_searches(
    project, monkeypatch
):
    monkeypatch.setattr(known, "MAX_WATCHED", 1)
    monkeypatch.setattr(known, "SEARCH_SECONDS", 0)
    write(project / "a/b/.env", f"A_KEY={VALUE}")
    hooks = Hooks([Redact])
    (notice,), second = (hooks.dispatch(result("a")).notices for _ in range(2))
    assert f"{project} is too large" in notice and not second
    monkeypatch.setattr(known, "SEARCH_SECONDS", 60)
    search = PostToolUse(tool_name="Bash", tool_input={"command": "grep -rho 'K.*' a"}, output=VALUE)
    assert hooks.dispatch(search).output == "[REDACTED:A_KEY]"


def test_examples_and_dependencies_teach_nothing(project):
    write(project / ".env.example", f"A_KEY={VALUE}")
    write(project / "node_modules/a/.env", f"A_KEY={VALUE}")
    assert shown(VALUE) == VALUE


def test_the_middle_of_a_private_key_is_masked(project):
    write(project / "deploy.pem", pem())
    assert shown(KEY_LINES[3]) == "[REDACTED:deploy.pem]"


def test_the_environment_counts_only_under_a_telling_name(monkeypatch):
    hooks = Hooks([Redact])
    assert shown(VALUE, hooks) == VALUE
    monkeypatch.setenv("SERVICE_API_KEY", VALUE)
    monkeypatch.setenv("INVOCATION", OTHER)
    outcome = hooks.dispatch(result(f"{VALUE} {OTHER}"))
    assert outcome.output == f"[REDACTED:SERVICE_API_KEY] {OTHER}"
    assert outcome.secrets == ("SERVICE_API_KEY",) and VALUE not in str(outcome.notes)


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize("value", [f"{VALUE}+/{OTHER}=", 'it\'s <a> "pa$$" & wörd/1'])
@pytest.mark.parametrize(
    "printed",
    [
        quote,
        html.escape,
        shlex.quote,
        repr,
        json.dumps,
        in_base64,
        lambda value: json.dumps(json.dumps(value)),
        lambda value: in_base64(f"a:{value}\n"),
        lambda value: in_base64(f"ann:{value}\n"),
        lambda value: value.encode().hex(),
        lambda value: value[::-1],
        lambda value: f"{value[:5]}\x1b[31m{value[5:]}\x1b[0m",
    ],
)
def test_a_value_is_masked_however_it_is_encoded(project, value, printed):
    write(project / ".env", f"A_SECRET=`{value}`")
    before, after = shown(printed(value)).split("[REDACTED:A_SECRET]")
    assert len(before + after) <= 10  # quotes, or what else was encoded


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{VALUE[:12]}... and ...{VALUE[-15:]}", "@... and ...@"),
        (f"{VALUE[:20]}\n{VALUE[20]}!", f"@\n{VALUE[20]}!"),
        ("\n".join(textwrap.wrap(VALUE, 9)) + "\nnext", "@\n\n\n\n\nnext"),
        (json.dumps(f"{VALUE[:35]}\n{VALUE[35:]}\nnext"), '"@\\nnext"'),
        (" ".join(VALUE), "@"),
        ("." * 500 + " \n" * 300 + VALUE + " x", "." * 500 + " \n" * 300 + "@ x"),
        (f"acme-live-{VALUE}", "@"),
        ("keys start with acme-live-" + VALUE[:4], "keys start with acme-live-" + VALUE[:4]),
    ],
    ids=range(8),
)
def test_a_cut_or_wrapped_value_is_masked_and_its_common_prefix_is_not(project, text, expected):
    write(project / ".env", f"A_KEY=acme-live-{VALUE}")
    assert shown(text) == expected.replace("@", "[REDACTED:A_KEY]")


def test_the_words_in_a_password_are_not_masked_alone(project):
    write(project / ".env", "A_PASSWORD=MyCornerShopApp2024xQ7")
    assert (
        shown("class MyCornerShopApp: MyCornerShopApp2024xQ7")
        == "class MyCornerShopApp: [REDACTED:A_PASSWORD]"
    )


def test_overlapping_values_leave_no_tail_and_masking_twice_changes_nothing(project):
    write(project / ".env", "A_PASSWORD=correct-horse\nB_PASSWORD=correct-horse-battery")
    assert shown("B_PASSWORD=correct-horse-battery") == "B_PASSWORD=[REDACTED:B_PASSWORD]"
    assert shown("B_PASSWORD=[REDACTED:B_PASSWORD]") == "B_PASSWORD=[REDACTED:B_PASSWORD]"


def test_a_number_leaves_valid_json_and_is_not_found_in_a_longer_one(project):
    write(project / ".env", "DOOR_PIN=48151623")
    response = {"door": 48151623, "time": 1748151623000, "inner": '{"door": 48151623}'}
    masked = Hooks([Redact]).dispatch(result(response)).tool_response
    assert masked == {**response, "door": "[REDACTED:DOOR_PIN]", "inner": '{"door": "[REDACTED:DOOR_PIN]"}'}


def test_the_values_before_and_after_a_call_changes_them_are_both_masked(project):
    hooks = Hooks([Redact])
    write(project / ".env", f"A_KEY={VALUE}")
    hooks.dispatch(bash("./rotate"))
    (project / ".env").unlink()
    write(project / "api/.env", f"B_KEY={OTHER}")
    assert shown(f"{VALUE} {OTHER}", hooks) == "[REDACTED:A_KEY] [REDACTED:B_KEY]"


def test_a_secret_file_outside_the_project_is_learnt_when_a_call_reads_it(home):
    path = write(home / "other/.env", f"ANYTHING={VALUE}")
    event = PostToolUse(tool_name="Read", tool_input={"file_path": str(path)}, output=VALUE)
    assert Hooks([Redact]).dispatch(event).output == "[REDACTED:ANYTHING]"


def test_only_words_and_examples_that_were_committed_before_the_session_are_dropped(project):
    write(project / ".env", f"A_PASSWORD=warehouse\nB_PASSWORD=swordfish\nC_KEY={VALUE}\nD_KEY={OTHER}")
    commit(project, **{"app.py": f"import warehouse  # {VALUE}", ".env.example": f"D_KEY={OTHER}"})
    Hooks([Redact]).dispatch(PreToolUse(tool_name="Bash", session_id="a"))
    commit(project, notes="swordfish")
    known._of_project.cache_clear()  # as in a new worker
    event = PostToolUse(tool_name="Bash", session_id="a", output=f"warehouse swordfish {VALUE} {OTHER}")
    expected = f"warehouse [REDACTED:B_PASSWORD] [REDACTED:C_KEY] {OTHER}"
    assert Hooks([Redact]).dispatch(event).output == expected


def test_a_word_in_the_projects_path_is_no_secret(project):
    write(project / ".env", f"A_PASSWORD={project.parent.name[:14]}")
    assert shown(str(project)) == str(project)


def test_a_guess_is_dropped_if_a_tracked_file_holds_it_but_not_an_untracked_one(project):
    commit(project, **{"test_login.py": "pass"})
    write(project / "test_login.py", f'password = "fixture1" # {KEY} x9')
    write(project / "output.log", 'password = "hunter22"')
    assert shown("PASSWORD=x9 PASSWORD=y8z") == "PASSWORD=x9 PASSWORD=[REDACTED:password]"
    expected = 'password = "fixture1"\npassword = "[REDACTED:password]" [REDACTED:github-token]'
    assert shown(f'password = "fixture1"\npassword = "hunter22" {KEY}') == expected


def test_a_guess_that_the_model_wrote_is_dropped_in_its_own_session():
    hooks, line = Hooks([Redact]), 'password = "fixture1"'
    hooks.dispatch(PostToolUse(tool_name="Write", tool_input={"content": line}, session_id="a"))
    outputs = [hooks.dispatch(PostToolUse(tool_name="Read", output=line, session_id=each)) for each in "ab"]
    assert [each.output for each in outputs] == [line, 'password = "[REDACTED:password]"']

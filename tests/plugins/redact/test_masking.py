import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenterhook import Hooks
from tenterhook_plugins.redact import Redact
from tests.support.plugins import result
from tests.support.secrets import KEY, KEY_LINES, TOKENS, noise, pem

HOOKS = Hooks([Redact])


def redacted(text):
    outcome = HOOKS.dispatch(result(text))
    assert not outcome.errors
    return outcome.output


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=[kind for kind, _ in TOKENS])
def test_a_token_is_masked_whole_wherever_it_stands(kind, token):
    for place in (
        "@",
        "a @ b",
        "-@",
        "x='@'",
        r"a\n@\n",
        "?q%3D@&a",
        "\x1b[1;31m@\x1b[0m",
        "密钥@。",
        "İİ (@)",
    ):
        assert redacted(place.replace("@", token)) == place.replace("@", f"[REDACTED:{kind}]")


@pytest.mark.parametrize(
    "place",
    [
        "postgres://app:«hunter2»@db:5432/main",
        "redis://:«p@ss:w0rd»@cache",
        "https://me@example.com:«it's»@example.com/a@b",
        "jdbc:mysql://db/main?user=a&password=«hunter»&ssl=true",
        "Server=db;Uid=app;Pwd=«hunter»;Encrypt=true",
        '{"password": "«correct horse»", "user": "ann"}',
        '{"password":"«password»"}',
        '{"password":\n  "«PASSWORD123»"}',
        r'{"dbPassword":"«a\"b\\»","n":1}',
        r'{"text": "{\"password\": \"«a\\\"b\\\\»\", \"n\": 1}"}',
        "{'client_secret': '«top secret value»'}",
        '{"api_key": "«abc»"}',
        '{"password": "«$ecretWord»"}',
        f'{{"token": "«{noise(20)}1»"}}',
        "DB_PASSWORD=«hunter»\nDB_PORT=5432",
        r"A=1\nDB_PASS=«hunter»\nB=2",
        'export SECRET_KEY="«two words»"\r\n',
        "PGPASSWORD=«hunter»; psql",
        f"aws_secret_access_key = «{noise(20)}/7+{noise(17)}»",
        "db:\n  password: «hunter2»\n  port: 1",
        'password = "«hunter2»"',
        'db_password = "«correct-horse»"',
        "environment:\n  POSTGRES_PASSWORD: «swordfish»\n",
        f"curl -H 'Authorization: Bearer «{noise(30)}1»' localhost",
        '{"Authorization": "Basic «YTpi»"}',
        "curl -s -u ann:«hunter» localhost",
        "mysql --password=«hunter» main",
        "login --password «hunter2» main",
        "\x1b[01;31m\x1b[KDB_PASSWORD\x1b[m\x1b[K=«hunter»\n",
        "DB_\x1b[01;31m\x1b[KPASS\x1b[m\x1b[KWORD=«hun\x1b[1mter»\x1b[0m\n",
        '\x1b[34;1m"password"\x1b[0m\x1b[1;39m: \x1b[0m\x1b[0;32m"«two words»"\x1b[0m',
        r'{"log": "\u001b[36mDB_PASSWORD\u001b[0m=«hunter»\n"}',
        "A=1\0DB_PASSWORD=«hunter»\0B=2\0",
        "env:\n- name: DB_PASSWORD\n  value: «two words» # old\n- name: PORT\n  value: '1'",
        '- name: "API_KEY"\r\n  value: "«abc»"\r\n',
        "- name: DB_PASSWORD  # checked\n  \n  # old\n  value:\xa0«hunter»  \n",
        "- name: DB_PASSWORD \r  value: «hunter»\r",
        "- value: «hunter»\n  name: DB_PASSWORD",
        "- name: DB_PASSWORD\n  value: |\n    «hunter»\n",
        "env: [{name: DB_PASSWORD, value: «hunter»}, {name: A, value: b}]",
        "k8s/app.yaml:7:  - name: DB_PASSWORD\nk8s/app.yaml-8-    value: «hunter»\n",
        "     7\t- name: DB_PASSWORD\n     8\t  value: «hunter»\n",
        '[{"name":"DB_PASSWORD","value":"«hunter»"},{"name":"A","value":"b"}]',
        '[{"value": "«hunter»", "name": "DB_PASSWORD"}, {"value": "b", "name": "A"}]',
        '{\n  "Name": "/prod/db/password",\n  "Type": "SecureString",\n  "Value": "«hunter»"\n}',
        '{"ParameterKey": "DbPassword", "ParameterValue": "«hunter»"}',
        r'{"applied": "{\"name\":\"DB_PASSWORD\",\"value\":\"«hunter»\"}"}',
        r'{"yaml": "- name: DB_PASSWORD\n  value: «hunter»\n- name: A"}',
        'env {\n  name  = "DB_PASSWORD"\n  value = "«hunter»"\n}',
        '{"privateKeyPass": "«hunter»"}',
        f'{{"privateKeyB64": "«{noise(60)}1==»"}}',
        "CLIENT_SECRET_BASE64=«YTpi»",
        "<server><username>ann</username><password>«hunter»</password></server>",
        "<wsse:Password>«two words»</wsse:Password>",
        "define( 'DB_PASSWORD', '«hunter»' );",
        r'{"php": "define(\"DB_PASSWORD\", \"«hunter»\");"}',
        "CREATE ROLE app WITH LOGIN PASSWORD '«hunter»';",
        "alter user app with password '«hunter»';",
        "CREATE USER 'app'@'%' IDENTIFIED BY '«hunter»';",
        f"HOME=/root\nSESSION_SALT=«{noise(24)}»\nBUILD={noise(25)}",
        f'declare -x SENTRY_DSN="https://«{noise(32)}»@ingest.example/1"',
        "DB_PASSWORD=«my.word»\nA=1",
        "DB_PASSWORD=«ab(cd)»\nA=1",
    ],
)
def test_only_the_value_is_masked(place):
    before, rest = place.split("«")
    value, after = rest.split("»")
    output = redacted(before + value + after)
    assert output in [f"{before}[REDACTED:{kind}]{after}" for kind in ("password", "secret")]
    assert redacted(output) == output


@pytest.mark.parametrize(
    "text",
    [
        "def login(password: str, token: Token2 | None = None, api_key=api_key):",
        "connect(password=password, secret=settings.SECRET_2)",
        "password = getpass2()",
        '    SECRET_KEY=os.environ.get("SECRET_KEY"),\n    API_KEY=settings.api_key,\n',
        "dict(SECRET_KEY=os.environ['KEY'], API_KEY=api_key, PASSWORD=prompt(), DB_PASS=self.db.word)",
        "API_KEY=process.env.API_KEY;",
        '{"bypass": "everything2you8have", "renderPass": "shadows4everything"}',
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef: {name: db-secret, key: password}",
        "- name: DB_PASSWORD\n  value: ${DB_PASSWORD}\n- name: API_KEY\n  value: {{ .Values.key }}\n",
        "- name: PORT\n  value: eighty\n- name: DB_PASSWORD\n",
        '[{"name": "DB_PASSWORD"}, {"value": "eighty", "name": "PORT"}]',
        "def load(password: Secret2):\n",
        'PASSWORD = "password"\npassword: SecretStr\npassword: whatever the user typed\n',
        "private_key: Ed25519PrivateKey,",
        "private_key: Zeroizing<Vec<u8>>,",
        '{"password": "Passwort"}',
        "'password' => 'required|min:8',",
        "<password>${env.PASSWORD}</password> login <user> <password> and fields('password', 'email')",
        '{"password": {"type": "string"}, "secret": true, "api_key": null, "passwd": 1, "tests_pass": 120}',
        '{"password": "", "secret": "${SECRET}", "api_key": "<your key>", "passwd": "********"}',
        '{"password": "Password", "newPassword": "Enter a new password", "api_key": "OPENAI_API_KEY"}',
        '{"@inquirer/password": "^4.0.1", "registry-auth-token": "5.0.2", "a-secret": ">=1 <3"}',
        "'@inquirer/password': 4.0.1(@types/node@22.1.0)",
        f'{{"nextPageToken": "{noise(40)}", "key": "{noise(40)}", "token": "identifier"}}',
        f'"integrity": "sha512-{noise(40)}AKIA{"A" * 16}AIza{noise(30)}=="',
        'type={hidden ? "password" : "text"}',
        "{number:!0,password:!0,range:!0,tel:!0}",
        "PWD=/home/ann2\nOLDPWD=/tmp/1\nPASSWORD=$PASSWORD\nTOKEN=$(cat token)",
        "grep 'PASSWORD=' .env && echo 'found'",
        "Use --password to give one, or --password --verbose.",
        "https://example.com:8080/@ann git@example.com:a/b.git https://ann:${TOKEN}@example.com",
        "postgres://postgres:postgres@localhost/shop https://user:password@example.com",
        "docker run -u 1000:1000 image",
        f"task-{noise(30)} sk-learn npm_config_registry hf_hub_download",
        pem(lines=["XXXX", "XXXX"]),
        pem("CERTIFICATE") + pem("PUBLIC KEY"),
        f"if line == '{pem().splitlines()[0]}':\n    return\nelif line == '{pem().splitlines()[-1]}':\n",
    ],
)
def test_ordinary_text_stays(text):
    assert redacted(text) == text


@pytest.mark.parametrize("place", ["https://api.telegram.org/bot@/getMe", "the bot is @."])
def test_a_telegram_token_is_masked(place):
    token = "1234567890:AA" + noise(33)
    assert redacted(place.replace("@", token)) == place.replace("@", "[REDACTED:telegram-token]")


def test_a_private_key_in_base64_is_masked():
    encoded = base64.b64encode(pem().encode()).decode()
    assert redacted(f"client-key-data: {encoded}\n") == "client-key-data: [REDACTED:private-key]\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
@pytest.mark.parametrize("shown", [str, json.dumps])
def test_a_secret_in_utf_16_that_was_read_as_utf_8_is_masked(encoding, shown):
    text = f"DB_PASSWORD=hunter\r\nA={KEY}\r\nB=kept".encode(encoding).decode(errors="replace")
    output = redacted(shown(text)).replace("\0", "").replace("\\u0000", "")
    assert "=[REDACTED:password]" in output and "A=[REDACTED:github-token]" in output and "B=kept" in output


def each_line(form):
    return lambda text: "".join(form.format(n, line) for n, line in enumerate(text.splitlines(), 1))


@pytest.mark.parametrize(
    "shown",
    [
        str,
        json.dumps,
        lambda text: json.dumps(json.dumps(text)),
        lambda text: json.dumps(text).replace("/", "\\/").replace("+", "\\u002B"),
        lambda text: json.dumps(text.splitlines()),
        lambda text: text.replace("\n", " "),
        lambda text: text.replace("\n", ""),
        lambda text: text.replace("\n", "\nProc-Type: 4,ENCRYPTED\n\n", 1),
        lambda text: text[:200],
        lambda text: text[200:],
        each_line("{1}\r\n"),
        each_line("{0:6}\t{1}\n"),
        each_line("keys/id.pem:{0}:{1}\n"),
        each_line("-{1}\n"),
        each_line("+    {1}\n"),
        each_line('  "{1}\\n" +\n'),
    ],
)
def test_no_piece_of_a_private_key_is_left(shown):
    text = f"before\n{shown(pem())}\n\n(after)"
    output = redacted(text)
    pieces = {line[at : at + 6] for line in KEY_LINES for at in range(len(line) - 5)}
    assert [piece for piece in pieces if piece in output] == []
    assert output.count("\n") == text.count("\n") and output.endswith("(after)")


@pytest.mark.parametrize("label", ["PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"])
def test_a_key_keeps_its_armour(label):
    assert redacted(pem(label, ["c2hvcnQ="])) == pem(label, ["[REDACTED:private-key]"])


def test_a_numeric_password_leaves_valid_json():
    assert json.loads(redacted('{"password": 123456, "n": 1}')) == {"password": "[REDACTED:password]", "n": 1}


@given(st.text(), st.text(), st.integers(0, 3))
def test_a_key_is_masked_in_any_text_at_any_depth_of_json(before, after, depth):
    text = f"{before}\n{KEY} {after}"
    for _ in range(depth):
        text = json.dumps({"value": text})
    assert KEY[4:] not in redacted(text)


@given(st.text(min_size=1), st.integers(1, 3))
def test_a_json_password_of_any_characters_is_masked(password, depth):
    text = json.dumps({"password": f"a{password}z", "user": "ann"})
    for _ in range(depth - 1):
        text = json.dumps(text)
    output = redacted(text)
    for _ in range(depth):
        output = json.loads(output)
    assert output == {"password": "[REDACTED:password]", "user": "ann"}

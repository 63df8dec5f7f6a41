"""Secrets of the right shape, put together at run time so that no scanner finds one in the repository."""

import base64
import random
import string
import textwrap

HEX = "0123456789abcdef"


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


TOKENS = [
    ("anthropic-key", "sk-ant-" + "api03-" + noise(60) + "-_" + noise(31) + "AA"),
    ("openai-key", "sk-proj-" + noise(70) + "_" + noise(50)),
    ("api-key", "sk-" + noise(48)),
    ("groq-key", "gsk_" + noise(52)),
    ("xai-key", "xai-" + noise(80)),
    ("huggingface-token", "hf_" + noise(34)),
    ("github-token", "ghp_" + noise(36)),
    ("github-token", "github_pat_" + noise(22) + "_" + noise(59)),
    ("gitlab-token", "glpat-" + noise(20)),
    ("aws-key-id", "AKIA" + noise(16, string.ascii_uppercase + "234567")),
    ("google-key", "AIza" + noise(35)),
    ("google-token", "ya29." + noise(120)),
    ("slack-token", "xoxb-" + "1234567890-1234567890-" + noise(24)),
    ("slack-webhook", "hooks.slack.com/services/" + "T0123456/B0123456/" + noise(24)),
    ("stripe-key", "sk_live_" + noise(24)),
    ("npm-token", "npm_" + noise(36)),
    ("pypi-token", "pypi-AgE" + noise(150)),
    ("docker-token", "dckr_pat_" + noise(27)),
    ("sendgrid-key", "SG." + noise(22) + "." + noise(43)),
    ("shopify-token", "shpat_" + noise(32, HEX)),
    ("digitalocean-token", "dop_v1_" + noise(64, HEX)),
    ("vault-token", "hvs." + noise(95)),
    ("age-key", "AGE-SECRET-KEY-1" + noise(58, string.ascii_uppercase)),
    ("1password-token", "ops_eyJ" + noise(250) + "=="),
    ("adobe-secret", "p8e-" + noise(32)),
    ("airtable-token", "pat" + noise(14) + "." + noise(64, HEX)),
    ("alibaba-key-id", "LTAI" + noise(20)),
    ("artifactory-key", "AKCp" + noise(69)),
    ("bedrock-key", "ABSK" + noise(127) + "="),
    ("brevo-key", "xkeysib-" + noise(64, HEX) + "-" + noise(16)),
    ("cerebras-key", "csk-" + noise(48)),
    ("clojars-token", "CLOJARS_" + noise(60)),
    ("cockroach-key", "CCDB1_" + noise(22) + "_" + noise(40)),
    ("databricks-token", "dapi" + noise(32, HEX) + "-2"),
    ("deno-token", "ddp_" + noise(36)),
    ("doppler-token", "dp.pt." + noise(43)),
    ("dynatrace-token", "dt0c01." + noise(24) + "." + noise(64)),
    ("elastic-key", "essu_" + noise(90) + "=="),
    ("figma-token", "figd_" + noise(40)),
    ("fly-token", "FlyV1 " + "fm2_" + noise(120)),
    ("grafana-token", "glsa_" + noise(32) + "_" + noise(8, HEX)),
    ("heroku-key", "HRKU-" + "AA" + noise(58)),
    ("linear-key", "lin_api_" + noise(40)),
    ("mongodb-secret", "mdb_sa_sk_" + noise(40)),
    ("notion-token", "ntn_" + noise(11, string.digits) + noise(35)),
    ("nvidia-key", "nvapi-" + noise(64)),
    ("openshift-token", "sha256~" + noise(43)),
    ("perplexity-key", "pplx-" + noise(48)),
    ("planetscale-token", "pscale_pw_" + noise(43)),
    ("posthog-key", "phx_" + noise(47)),
    ("postman-key", "PMAK-" + noise(24, HEX) + "-" + noise(34, HEX)),
    ("prefect-key", "pnu_" + noise(36)),
    ("pulumi-token", "pul-" + noise(40, HEX)),
    ("replicate-token", "r8_" + noise(37)),
    ("rubygems-key", "rubygems_" + noise(48, HEX)),
    ("sentry-token", "sntryu_" + noise(64, HEX)),
    ("sourcegraph-token", "sgp_" + "local_" + noise(40, HEX)),
    ("square-token", "sq0atp-" + noise(22)),
    ("supabase-key", "sb_secret_" + noise(31)),
    ("terraform-token", ".atlasv1." + noise(67)),
    ("together-key", "tgp_v1_" + noise(43)),
    ("vercel-token", "vcp_" + noise(56)),
    ("wandb-key", "wandb_v1_" + noise(77)),
    ("jwt", "eyJ" + noise(33) + ".eyJ" + noise(80) + "." + noise(43)),
]
KEY = "ghp_" + noise(36)
KEY_LINES = textwrap.wrap(base64.b64encode(random.Random(0).randbytes(394)).decode(), 64)


def pem(label="RSA PRIVATE KEY", lines=KEY_LINES):
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""])

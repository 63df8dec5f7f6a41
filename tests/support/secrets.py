"""Secrets of the right shape, put together at run time so that no scanner finds one in the repository."""

import base64
import random
import string
import textwrap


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
    ("shopify-token", "shpat_" + noise(32, "0123456789abcdef")),
    ("digitalocean-token", "dop_v1_" + noise(64, "0123456789abcdef")),
    ("vault-token", "hvs." + noise(95)),
    ("age-key", "AGE-SECRET-KEY-1" + noise(58, string.ascii_uppercase)),
    ("jwt", "eyJ" + noise(33) + ".eyJ" + noise(80) + "." + noise(43)),
]
KEY = "ghp_" + noise(36)
KEY_LINES = textwrap.wrap(base64.b64encode(random.Random(0).randbytes(394)).decode(), 64)


def pem(label="RSA PRIVATE KEY", lines=KEY_LINES):
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""])

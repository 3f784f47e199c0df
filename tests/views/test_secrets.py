"""A command line's secrets are in nothing that is made for passing on."""

import pytest

from tests.support.command import read_record, vramguard
from tests.support.launch import run
from tests.support.paths import PROGRAMS
from tests.views.jobs import SIM, render, sample
from tests.views.test_top import running

SECRET = "s3cr3tS3CR3Ts3cr3t"

# `{}` is the secret. Each is one or two words.
MASKED = [
    ["--token", "{}"],
    ["--hf-token={}"],
    ["--apiKey", "{}"],
    ["-password", "{}"],
    ["AWS_SECRET_ACCESS_KEY={}"],
    ["wandb.key={}"],
    ["postgres://me:{}@db.invalid/jobs"],
    ["https://data.invalid/set?part=1&sig={}&format=csv"],
    ['{"model": "llama", "api_key": "{}", "steps": 3}'],
    ["HF_TOKEN='{}' python train.py --auth {} --steps 3; echo done"],
    ["Authorization: {}"],
    ["curl -H 'X: Bearer {}'"],
    ["https://{}@git.invalid/x"],
    ["--api-keys", "{}"],
    ["--api-key", "{}", "{}"],
    ["--secrets", "{}"],
    ["--SECRET_KEY_BASE={}"],
    ["--token-value", "{}"],
    ["--password-str", "{}"],
    ["--dbpass", "{}"],
    ["--pw", "{}"],
    ["-u", "me:{}"],
    ["curl --user me:{} -s"],
]
KEPT = ["--max-tokens", "5", "--tokenizer", "gpt2", "--eos-token", "</s>", "--use-auth-token", "--steps=3"]
KEPT += ["--key-file", "a.pem", "--bypass", "cache", "hf_model_name_or_path", "http://db.invalid:80/a@b", ""]
KEPT += ["-u", "train.py", "ssh://git@git.invalid/x", "https://git.invalid/@me", "--passes", "2"]


def filled(value):
    return [word.replace("{}", value) for words in MASKED for word in words]


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    path = tmp_path_factory.mktemp("secrets") / "run"
    issued = [f"hf_{SECRET}", f"sk-proj-{SECRET}", f"--password={SECRET} &{SECRET}"]
    done = run(PROGRAMS / "call_sites", *filled(SECRET), *issued, *KEPT, sim=SIM, limit="2KiB", report=path)
    assert ("--spill -- CMD" in done.stderr, SECRET in done.stderr) == (True, False)
    return path


def test_values_are_masked_and_the_rest_is_kept(record):
    assert read_record(record)["command"][1:] == [*filled("***"), "***", "***", "--password=***", *KEPT]


@pytest.mark.parametrize(
    ("given", "masked"),
    [
        (["postgres://me:a/b@c@db.invalid/x"], ["postgres://me:***@db.invalid/x"]),
        (["https://abc:x-oauth-basic@git.invalid"], ["https://***@git.invalid"]),
        (["serve --api-key a b --port 1"], ["serve --api-key *** --port 1"]),
        (["--api-key", "a", "python", "x.py"], ["--api-key", "***", "python", "x.py"]),
    ],
)
def test_a_secret_is_masked_to_its_end_and_no_further(given, masked, tmp_path):
    run(PROGRAMS / "call_sites", *given, sim=SIM, report=tmp_path / "r", report_events=0)
    assert read_record(tmp_path / "r")["command"][1:] == masked


def test_the_record_itself_has_none(record):
    assert SECRET.encode() not in record.read_bytes()


def test_those_of_an_old_record_are_masked_in_every_view(tmp_path):
    path = sample(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"sim.py\0--steps\0003", b"--token\0hunter22"))
    views = [vramguard("report", *flags, path).stdout for flags in ([], ["--full"], ["--json"])]
    for flag in ("--html", "--trace"):
        render(flag, tmp_path / flag[2:], path)
        views.append((tmp_path / flag[2:]).read_text(errors="replace"))
    assert [("--token" in view, "hunter22" in view) for view in views] == 5 * [(True, False)]


@pytest.mark.parametrize("flag", ["--once", "--json", "--prometheus"])
def test_top_has_none(flag):
    with running("small_job()", words=["--a-token-for-top", "--token", SECRET]):
        text = vramguard("top", flag).stdout
    assert ("--a-token-for-top" in text, SECRET in text) == (True, False)

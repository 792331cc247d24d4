import json
import shlex

import pytest

from streamscope.trace.privacy import Masker, kept_environment, shareable_path

SECRET = "FAKEs3cr3t"
COMMANDS = [
    *(f"app {flag} @@" for flag in ("--token", "--api_key", "--apiKey", "-passphrase", "--key")),
    *(f"app {name}=@@" for name in ("--password", "--api-key", "db.pass", "PGPASSWORD", "OPENAI_KEY")),
    *(f"env {name}=@@ app" for name in ("AWS_SECRET_ACCESS_KEY", "TOKEN_2", "SECRET_KEY_A", "MYSQL_PWD")),
    "app --password 'a b @@' --fast",
    'app --password="a b @@" --fast',
    """app --config '{"user": "bob", "api_key": "@@", "n": 1}'""",
    "app --set 'password: @@'",
    "curl -H 'Authorization: Basic @@' https://h.invalid/",
    "curl -H 'Cookie: a=b; sid=@@' https://h.invalid/",
    "curl -H 'X-Api-Key: @@'",
    "curl -u bob:@@ https://h.invalid/",
    "curl --user=bob:@@",
    "sshpass -p @@ ssh h.invalid",
    "app --dbpass @@ -storepass @@ ROOTPW=@@",
    "redis-cli -h h.invalid -a @@ ping",
    "mosquitto_pub -P @@",
    "wandb login @@",
    "wandb login --relogin --host https://h.invalid @@",
    "aws configure set aws_secret_access_key @@",
    "ffmpeg 'https://h.invalid/http_upload_hls?cid=@@&copy=0&file=a.m3u8'",
    "ffmpeg 'https://h.invalid/dash_upload?copy=0&cid=@@'",
    "app postgres://bob:@@@db.invalid/x",
    "app postgres://bob:a@b@@@db.invalid/x",
    "app postgres://bob:a/@@@db.invalid/x",
    "app redis://:@@@db.invalid",
    "app bob:@@@db.invalid",
    "git clone https://@@@h.invalid/r.git",
    "app 'https://h.invalid/a?x=1&access_token=@@&y=2'",
    "app 'https://h.invalid/a?X-Amz-Signature=@@'",
    "ffmpeg -f flv rtmp://h.invalid/app/@@",
    "ffmpeg -f flv rtmps://h.invalid:443/@@",
    "ffmpeg -f tee '[f=flv]rtmp://a.invalid/live2/@@|[f=flv]rtmp://b.invalid/app/@@'",
    "ffmpeg -rtmp_playpath @@ rtmp://h.invalid/live",
    "ffmpeg -i rtsp://admin:@@@h.invalid/@@",
    "ffmpeg 'srt://h.invalid:9000?streamid=#!::r=@@,m=publish&passphrase=@@'",
    "ffmpeg 'srt://h.invalid:9000?streamid=#!::u=bob,r=@@,s=@@,m=publish'",
    "app --opts WANDB.API_KEY @@ SOLVER.LR 0.1",
    "papermill in.ipynb out.ipynb -p password @@",
    "vllm serve --api-key first @@@@ @@@@ --port 80",
    "curl -s -b 'theme=dark; session=@@' https://h.invalid/",
    "curl -E cert.pem:@@ https://h.invalid/",
    "curl https://api.telegram.org/bot123456:@@/sendMessage",
    "sh -c 'echo @@ | docker login -u bob --password-stdin'",
    """python -c 'os.environ.setdefault("WANDB_API_KEY", "@@")'""",
    "app wandb_v1_@@ --key_wandb @@",
    "yolo login @@",
    "ffmpeg -srtp_out_params @@ -i 'https://h.invalid/a.m3u8?hdnts=exp=1~hmac=@@&wmsAuthSign=@@'",
    "app hf_@@@@ ghp_@@@@ sk-@@@@ eyJ@@.@@.@@",
]


@pytest.mark.parametrize("line", COMMANDS)
def test_a_secret_is_masked_in_every_spelling(line):
    line = line.replace("a@b", "a%b").replace("@@", SECRET).replace("a%b", "a@b")
    words, masker = shlex.split(line), Masker()
    for command in (words, ["sh", "-c", line], ["sh", "-c", shlex.join(["sh", "-c", line])]):
        masked = masker.command(command)
        assert SECRET not in str(masked)
        assert (len(masked), masked[0]) == (len(command), command[0])
        assert masker.command(masked) == masked
    in_json = json.loads(masker.text(json.dumps({"command": line, "time": 1.5})))
    assert SECRET not in in_json["command"]
    assert in_json["time"] == 1.5


@pytest.mark.parametrize(
    "line",
    [
        "app --max-tokens 512 --tokenizer gpt2 --key-frames 30 --sort-key time --filter tokens_per_sec",
        "python -m app.secret train.yaml MODEL.USE_AUTH_TOKEN False --hmac sha256",
        "app --token-file /run/token --eos-token END --image-key pixel_values --use-auth-token --fast",
        "app --lowpass butter --eos-token 50256 BM_a/token:4096 https://h.invalid/a?cid=7 ls -a dir",
        "app --no-auth data.csv --secret-name prod --key certs/a.pem --keyint 60 --bypass cache",
        "ffmpeg -i in.mp4 -pass 1 -force_key_frames 0,5 -streamid 0:33 rtmp://h.invalid/live",
        "docker run -u 1000:1000 -p 80:80 image:1@sha256:abc python -u train.py PWD=/src/app",
        "app https://h.invalid:8080/a/b?page=2 ssh://git@h.invalid/r.git s3://bucket/key /data/token/a.bin",
        "first_token: 12 ms, token: 3.5 ms, password: 40 ms, ms_per_token=7 auth::token::parse token.py:10",
        "pass: backward BM_Sort/keys:16777216/real_time BM_Step/token:64/pass:2 radix [Key=I32 Value=F64]",
    ],
)
def test_ordinary_arguments_stay_readable(line):
    assert Masker().command(line.split()) == tuple(line.split())
    assert Masker().text(line) == line


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("rtmp://h.invalid/app/FAKE1: I/O error", "rtmp://h.invalid/app/***: I/O error"),
        (
            "Output #0, flv, to 'rtmp://h.invalid/app/FAKE1':",
            "Output #0, flv, to 'rtmp://h.invalid/app/***':",
        ),
        ("Sending publish command for 'FAKE1'", "Sending publish command for '***'"),
        ("Command '['a', '--token', 'FAKE1']' failed", "Command '['a', '--token', '***']' failed"),
        ("run --token FAKE1,12.5", "run --token ***,12.5"),
        ('{"password": 1234, "auth": {"n": 1}}', '{"password": "***", "auth": {"n": 1}}'),
        ("postgres://bob:FAKE1@db.invalid/x?a=1", "postgres://bob:***@db.invalid/x?a=1"),
    ],
)
def test_only_the_secret_goes(text, masked):
    assert Masker().text(text) == masked


def test_a_token_of_digits_is_masked():
    masked = Masker().command(["app", "--token", "123456", "API_KEY=4321", "https://h.invalid/?token=98765"])
    assert masked == ("app", "--token", "***", "API_KEY=***", "https://h.invalid/?token=***")


def test_a_script_stays_readable_after_its_variables():
    assert Masker().command(["sh", "-c", "TOKEN=FAKE1 ./run -n 3"])[2] == "TOKEN=*** ./run -n 3"


def test_secrets_of_the_environment_and_the_command_are_found_bare(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "FAKEPW5")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "enabled")
    masker = Masker().learn(["ffmpeg", "rtmp://h.invalid/app/FAKEKEY"])
    assert masker.text("denied FAKEPW5 for FAKEKEY, enabled") == "denied *** for ***, enabled"


def test_kept_variables_hold_no_secret(monkeypatch):
    monkeypatch.setenv("CUDA_PASSWD", SECRET)
    monkeypatch.setenv("CUDA_REPO", f"https://bob:{SECRET}@h.invalid")
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    kept = kept_environment()
    assert "CUDA_PASSWD" not in kept
    assert (kept["CUDA_REPO"], kept["CUDA_LAUNCH_BLOCKING"]) == ("https://bob:***@h.invalid", "1")


@pytest.mark.parametrize("home", ["/home/alice", "/root"])
def test_the_home_folder_is_shortened_wherever_it_stands(home, monkeypatch):
    monkeypatch.setenv("HOME", home)
    for form in ("cd {} && x", "-I{}/inc", "file://{}/a", "{}:/opt", "'{}'", "a={}"):
        assert shareable_path(form.format(home)) == form.format("~")
    for other in (f"{home}2", f"{home}-old/a", f"{home}.bak", "/data/root/a"):
        assert shareable_path(other) == other


@pytest.mark.parametrize(
    "unit",
    ["a", " ", "-", "token=", "token=1 ", "--key ", "a:", "://", "://a:", "://a@", "rtmp://", "-u ",
     "eyJ", "mysql ", "token='", 'token:\\"', "sk-", "1,", "Cookie: =\"", "\0token=1"],
)  # fmt: skip
def test_a_hostile_text_ends(unit):
    """A quadratic search would take minutes over each."""
    assert Masker().text(unit * (200_000 // len(unit)) + f"\n\0--password {SECRET}").endswith("***")

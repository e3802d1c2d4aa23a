"""What `finch-agent check` prints, and what it makes of a user's mistakes."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from finch_devkit.check.documents import read_outputs
from finch_devkit.simulator import Outputs
from tests.check.provider import Provider
from tests.check.running import aimed_at, invoke

CONTRACT = {"allowed_media_types": ["video/*"], "min_items": 1, "max_items": 2}


def test_a_failure_is_printed_with_its_rule_and_mend(tmp_path):
    with Provider("no replay check") as provider:
        result = invoke(*aimed_at(provider, tmp_path), "--mode", "conversation")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    at = lines.index(
        "FAIL auth.replay The health request with a nonce that was used before got 200, not 401."
    )
    assert lines[at + 1] == "rule replay: A request's nonce works once."
    assert lines[at + 2].startswith("mend Spend each nonce")
    assert lines[-1].startswith("Failed: ") and ", 1 failed, " in lines[-1]
    assert result.exit_code == 1


def test_a_providers_text_stays_text(tmp_path):
    with Provider("fails everything") as provider:
        result = invoke(*aimed_at(provider, tmp_path), "--mode", "conversation")
    assert r"(broken: \x1b[2J[bold]It pass broke)" in result.stdout


@pytest.mark.parametrize(
    "fault", ["reply:encoding", "callback:other secret", "wrong media type", "any token"]
)
def test_no_secret_or_signed_url_is_printed(tmp_path, fault):
    with Provider(fault) as provider:
        output = invoke(*aimed_at(provider, tmp_path)).output
    assert "FAIL" in output
    assert not [each for each in (*provider.secrets.values(), provider.token, "sig=") if each in output]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--agent", "nowhere"], "There is no agent"),
        (["--ready-file", "nowhere.json"], "There is no ready file"),
        (["--ready-file", "r.json", "--wire", "agenton_v0"], "Choose one provider"),
        (["--stack", "s", "--agent", "a"], "Choose one provider"),
        (["--region", "eu-west-1"], "go with --stack"),
        (["--public-url", "https://name.example"], "needs the --port"),
        (["--public-url", "name.example", "--port", "9"], "an origin such as"),
        (["--prompt", " "], "--prompt is empty"),
        (["--direct-input", "{text: 1}"], "--direct-input is not JSON"),
        (["--direct-input", "NaN"], "--direct-input is not JSON"),
        (["--output-contract", "nowhere.json"], "Cannot read nowhere.json"),
    ],
)
def test_a_mistake_gets_a_short_message(arguments, message):
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("option", "document", "message"),
    [
        ("--output-contract", [], "is not of type 'object'"),
        ("--output-contract", {"media_types": []}, "'media_types' was unexpected"),
        ("--output-contract", {"min_items": "1"}, "min_items in"),
        ("--output-contract", {"min_items": 3, "max_items": 2}, "is above max_items"),
        ("--output-contract", {"allowed_media_types": ["png"]}, 'such as "image/png"'),
        ("--direct-schema", {"type": "text"}, "is not a JSON Schema"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(tmp_path, option, document, message):
    (path := tmp_path / "file.json").write_text(json.dumps(document))
    result = invoke(option, path)
    assert result.exit_code == 1
    assert message in result.stderr and "file.json" in result.stderr


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(CONTRACT, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(CONTRACT).encode("utf-16"),
        json.dumps({"artifacts": CONTRACT}).encode(),
        json.dumps({"output_contract": {"artifacts": CONTRACT}, "quantity": "1"}).encode(),
        json.dumps(CONTRACT | {"allowed_media_types": [" Video/* "], "min_items": 1.0}).encode(),
    ],
)
def test_an_output_contract_is_read_however_it_was_saved(tmp_path, saved):
    (path := tmp_path / "contract.json").write_bytes(saved)
    assert read_outputs(path) == Outputs(("video/*",), min_items=1, max_items=2)


@pytest.mark.parametrize(
    "typed",
    [
        {"health_url": "127.0.0.1:8080/health"},
        {"invocation_url": "http://127.0.0.1:PORT/invoke"},
        {"task_url": "http://[::1/tasks"},
        {"key_id": "“eav_0123456789abcdef”"},
        {"direct_headers": {"X-Token": "hidden\nhidden"}},
    ],
)
def test_a_mistyped_field_of_the_ready_file_is_named(tmp_path, typed):
    with Provider() as provider:
        result = invoke(*aimed_at(provider, tmp_path, **typed))
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"{next(iter(typed))} in " in result.stderr and "hidden" not in result.stderr


def test_a_schema_whose_reference_leads_nowhere_fails(check, tmp_path):
    (path := tmp_path / "dangling.json").write_text('{"$ref": "#/$defs/none"}')
    outcome = check(options=("--mode", "direct", "--direct-schema", path))
    assert "leads nowhere" in outcome["direct.result"]["message"]


def test_a_check_that_is_stopped_cancels_its_task(tmp_path):
    with Provider("never finishes") as provider:
        command = [Path(sys.executable).with_name("finch-agent"), "check", "--mode", "task"]
        with subprocess.Popen([*command, *aimed_at(provider, tmp_path)], stderr=subprocess.PIPE) as process:
            while (
                not any(job.polls for job in list(provider.workshop.jobs.values())) and process.poll() is None
            ):
                time.sleep(0.05)
            process.terminate()
            assert b"Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == 1
        assert [job.status for job in provider.workshop.jobs.values()] == ["canceled"]

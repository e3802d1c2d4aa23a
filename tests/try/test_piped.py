"""`finch-agent try` in a script."""

import json
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from tests.check.provider import Provider

SPELLED_OUT = r"[red]a[/red] :smile: \x1b[2J\x1b]0;title\x07\x9b1m\u202eb"


def test_each_line_is_a_turn_of_one_conversation(dev, piped, tmp_path):
    (tmp_path / "my notes.md").write_text("noted")
    result = piped(input="\ufeff你好\r\n\r\nask\r\n/attach my notes.md\r\n me ".encode())
    assert result.stdout.splitlines() == [
        "1: '你好' [] []",
        "Who is there?",
        "5: 'me' [('text/markdown', 'noted')] []",
    ]
    assert result.returncode == 0


def test_a_whole_pipe_can_be_one_message_with_files_and_data(dev, piped, tmp_path):
    (tmp_path / "a.txt").write_text("A")
    result = piped("-", "--attach", "a.txt", "--data", '{"n": 1}', input=b"one\r\ntwo\n")
    assert result.stdout == "1: 'one\\ntwo' [('text/plain', 'A')] [{'n': 1}]\n"


@pytest.mark.parametrize("arguments", [[], ["-"]])
def test_a_pipe_may_be_utf16_with_its_mark(dev, piped, arguments):
    assert piped(*arguments, input="上海\r\n".encode("utf-16")).stdout == "1: '上海' [] []\n"


def test_the_agents_text_stays_text_and_a_failure_exits_with_1(dev, piped):
    result = piped(input=b"hostile\nfail\n")
    assert result.stdout == SPELLED_OUT + "\n"
    assert f"Failed: no_luck: {SPELLED_OUT}" in result.stderr
    assert result.returncode == 1


def test_a_task_asks_and_its_file_replaces_none(dev, piped, tmp_path):
    (tmp_path / "draft.md").write_text("mine")
    (tmp_path / "more.txt").write_text(" and short")
    result = piped("--mode", "task", "--save-to", ".", "brief", input=b"/attach 'more.txt'\ndry\n")
    assert (result.returncode, result.stdout) == (0, "Which tone?\nIt is written.\n")
    assert (tmp_path / "draft.md").read_text() == "mine"
    assert (tmp_path / "draft-2.md").read_text() == "dry and short"
    assert "Saved draft-2.md (text/markdown, 13 bytes)" in result.stderr


def test_a_question_that_nobody_can_answer_cancels_the_task(dev, piped):
    result = piped("--mode", "task", "go")
    assert result.returncode == 1
    assert "Canceled." in result.stderr and "ended before that question was answered" in result.stderr


def test_a_generation_saves_as_many_as_were_bought(dev, piped, tmp_path):
    assert piped("--mode", "generation", "--quantity", "2", "birds").returncode == 0
    saved = {path.name: path.read_bytes() for path in (tmp_path / ".finch" / "files").iterdir()}
    assert saved == {"0.png": b"\0", "1.png": b"\1"}


def test_a_generation_keeps_to_the_given_output_contract(dev, piped, tmp_path):
    (tmp_path / "contract.json").write_text('{"min_items": 3, "allowed_media_types": ["image/png"]}')
    assert piped("--mode", "generation", "--output-contract", "contract.json", "birds").returncode == 0
    assert len(list(tmp_path.rglob("*.png"))) == 3


def test_another_providers_file_name_cannot_leave_the_folder(piped, tmp_path):
    with Provider("unsafe file name") as provider:
        (tmp_path / "other.json").write_text(json.dumps(provider.ready()))
        result = piped("--ready-file", "other.json", "--mode", "task", "go", input=b"large\n")
    assert result.returncode == 0
    (saved,) = tmp_path.rglob("*.bin")
    assert saved.parent == tmp_path / ".finch" / "files"
    assert saved.name.isprintable() and not saved.name.startswith(".")


def test_direct_output_is_json_that_a_terminal_does_not_obey(dev, piped):
    result = piped("--mode", "direct", input='{\n"鸟": 1\n}'.encode())
    assert json.loads(result.stdout)["keys"] == ["鸟"]
    assert "\x9b" in json.loads(result.stdout)["hostile"]
    assert not set(result.stdout) & {"\x1b", "\x9b", "\u202e"}


@pytest.mark.parametrize(
    ("arguments", "input", "message"),
    [
        ([], b"", "There is no message"),
        ([], b"caf\xe9\n", "not UTF-8"),
        ([], "hi\n".encode("utf-32"), "not UTF-8"),
        ([], b"/attach nowhere.txt\nhi\n", "no readable file at 'nowhere.txt'"),
        (["--attach", "/dev/stdin", "hi"], b"piped", "not a regular file"),
        (["--mode", "direct", "words"], b"", "input is not JSON"),
        (["--mode", "direct", "[1]"], b"", "422 invalid_input"),
        (["--public-url", "http://127.0.0.1:9", "hi"], b"", "needs the --port"),
        (["--agent", "nowhere", "hi"], b"", "There is no agent"),
    ],
)
def test_a_mistake_gets_a_short_message(dev, piped, arguments, input, message):
    result = piped(*arguments, input=input)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_when_dev_has_died_it_starts_the_agent_and_shows_its_log(stack, piped, tmp_path):
    (tmp_path / "agent").symlink_to(Path(__file__).with_name("agent"))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        stale = replace(stack.ready, invocation_url=f"http://127.0.0.1:{deaf.getsockname()[1]}/invoke")
        stale.write(tmp_path / ".finch" / "ready.json")
        result = piped("crash")
    assert result.returncode == 1
    assert "about to divide" in result.stderr and "ZeroDivisionError" in result.stderr


@pytest.mark.parametrize(("flags", "starts"), [([], 1), (["--replay"], 2)])
def test_a_question_starts_the_handler_again_only_with_replay(piped, flags, starts):
    agent = Path(__file__).with_name("agent")
    result = piped("--agent", agent, *flags, "--mode", "task", "count", input=b"dry\n")
    assert (result.returncode, (result.stdout + result.stderr).count("the handler begins")) == (0, starts)


def test_replay_cannot_be_asked_of_a_provider_that_is_running(piped):
    result = piped("--replay", "--ready-file", "ready.json", "hello")
    assert (result.returncode, "Choose one provider" in result.stderr) == (1, True)

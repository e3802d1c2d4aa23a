"""An order whose model calls repeat each other is shown and exported in the room that it was stored in."""

import json
import random
import shutil
import sys
import tracemalloc
from pathlib import Path

import pytest

from finch_agent import Agent
from finch_agent.durable.ledger import Ledger
from finch_agent.redaction import Secrets, redacted
from finch_devkit.operate.orders.contents import Contents
from finch_devkit.problem import Problem
from finch_devkit.testing.exports.folder import read_export
from finch_devkit.testing.exports.replay import Replay
from tests.models.calling import ask
from tests.orders.calls import chat, export, stored

KEY = "-----BEGIN KEY-----\nMIIEvQIBADAN\nBgkqhkiG9w0B\n-----END KEY-----"
PHRASE = "correct horse battery staple"
ACCOUNT = '{"id":"account-7","key":"0123456789"}'
SAMPLE = Path(__file__).with_name("format-2")


def words(number):
    return f"Note {number}: " + "a bird sang, " * 24


def growing(count):
    return [(chat(*map(words, range(2 * n + 1))), words(2 * n + 1)) for n in range(count)]


def with_the_time(count):
    return [(body | {"system": f"It is {n}"}, said) for n, (body, said) in enumerate(growing(count))]


def with_a_moving_mark(count):
    calls = growing(count)
    for body, _ in calls:
        body["messages"][-1]["cache_control"] = {"type": "ephemeral"}
    return calls


def in_branches(count, branches=10):
    said = [[words(f"{branch}.{n}") for n in range(2 * count)] for branch in range(branches)]
    return [(chat(*each[: 2 * n + 1]), each[2 * n + 1]) for n in range(count // branches) for each in said]


def in_one_prompt(count, between="\n"):
    return [(chat(between.join(map(words, range(2 * n + 1)))), "Done") for n in range(count)]


def in_one_line(count):
    return in_one_prompt(count, " ")


def in_compact_json(count):
    """As pydantic writes it. Chinese has no spaces of its own."""
    notes = [{"note": f"{n}{'小鸟在唱歌。' * 20}"} for n in range(2 * count)]
    prompts = (json.dumps(notes[: 2 * n + 1], ensure_ascii=False, separators=",:") for n in range(count))
    return [(chat(each), "Done") for each in prompts]


HISTORIES = [growing, with_the_time, with_a_moving_mark, in_branches]
HISTORIES += [in_one_prompt, in_one_line, in_compact_json]


def secrets_of(**values):
    secrets = Secrets()
    secrets.add(values)
    return secrets


def show(rows, secrets=None):
    contents = Contents(rows, bytes, None, secrets or Secrets())
    return [contents.of(row) for row in rows]


def text_of(folder):
    return "".join(path.read_text("utf-8") for path in sorted(folder.glob("saved/*")))


def used(work):
    """The functions that it calls, the most memory that it holds, and what it returns."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        result = work()
    finally:
        sys.setprofile(None)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return calls, peak, result


@pytest.mark.parametrize("history", HISTORIES)
def test_four_times_the_calls_take_about_four_times_the_work_and_room(history, tmp_path):
    def measure(count):
        rows, folder = stored(history(count)), tmp_path / str(count)
        showing = used(lambda: len(json.dumps(show(rows))))
        exporting = used(lambda: export(rows, folder) or len(text_of(folder)))
        return *showing, *exporting, *used(lambda: len(read_export(folder).saved))

    export(stored(history(10)), tmp_path / "warm")
    # The square would be 16. A first call has no history, so branches start cheaply.
    assert max(many / few for few, many in zip(measure(20), measure(80), strict=True)) < 6.5


def test_a_replay_adds_little_to_the_requests_that_the_agent_builds(tmp_path):
    def measure(count):
        agent, calls = Agent(), [(body | {"model": "m"}, said) for body, said in growing(count)]
        agent.task(lambda task: [ask(body["messages"]) for body, _ in calls][-1])
        export(stored(calls), folder := tmp_path / str(count))
        _, peak, result = used(lambda: Replay(agent, read_export(folder)).start())
        assert result.text == calls[-1][1]
        return peak

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("finch_agent.adapters.models.records.UNREAD_CHARACTERS", 0)
        measure(2)
        assert measure(80) / measure(20) < 6.5


def test_a_replay_does_not_look_through_every_row_at_each_call(tmp_path, monkeypatch):
    class Claimed(set):
        def __contains__(self, key):
            looks.append(key)
            return super().__contains__(key)

    def opening(ledger, rows, open=Ledger.open):
        ledger.claimed = Claimed()
        open(ledger, rows)

    agent, looks, told = Agent(), [], []
    agent.task(lambda task: [ask(str(n)) for n in range(50)][-1])
    export(rows := stored((chat(str(n)) | {"model": "m"}, "Done") for n in range(50)), tmp_path)
    monkeypatch.setattr(Ledger, "open", opening)
    Replay(agent, read_export(tmp_path), trace=lambda saved, row: told.append((saved, row.key))).start()
    assert told == [(True, row.key) for row in rows] and len(looks) < 5 * len(rows)


def changing(chance):
    """Requests that each change an earlier one anywhere: in a list, a name, a number, a text or an escape."""
    bits = ["bird ", "\n", "\\", "\\n", '"', "},", "]", "鸟🐦", "x" * 90, "y" * 700, words(1), KEY, PHRASE]
    bits += [KEY[:20], KEY[20:], PHRASE[:14], PHRASE[14:], "https://a.example/b?", "sig=granted"]
    bits += [ACCOUNT, ACCOUNT[:17], ACCOUNT[17:]]

    def text():
        return "".join(chance.choices(bits, k=chance.choice([1, 3, 12])))

    def new():
        names = {"finch:same_as": text(), "finch:text": [text()], "": 1, text(): None}
        message = {"role": chance.choice(["user", "assistant"]), "content": text()}
        return chance.choice([message, message, text(), [text(), [text()]], names, 12, [], {}])

    def changed(value):
        if isinstance(value, str):
            at = chance.choice([0, len(value), chance.randint(0, len(value))])
            return value[:at] + text() + value[at + chance.choice([0, 0, 9]) :]
        if isinstance(value, dict) and value:
            name = chance.choice(list(value))
            return value | {name + chance.choice(["", "", "z"]): changed(value[name])}
        if isinstance(value, list) and value:
            at = chance.randrange(len(value))
            middle = chance.choice(
                [[], [changed(value[at])], [changed(value[at])], [value[at], new(), new()]]
            )
            return value[:at] + middle + value[at + 1 :]
        return value * 10 + 3 if isinstance(value, int) else new()

    histories = [[*(new() for _ in range(6)), 12]]
    for _ in range(20):
        histories.append(changed(chance.choice(histories[-3:])))
    return [{"messages": each, "system": histories[0][0]} for each in histories]


@pytest.mark.parametrize("seed", range(20))
def test_an_export_gives_back_each_request_whole_less_its_secrets(seed, tmp_path):
    values = {"KEY": KEY, "PHRASE": PHRASE, "ACCOUNT": ACCOUNT}
    bodies, secrets = changing(chance := random.Random(seed)), secrets_of(**values)
    # A call that began first may end last, and so point into one that is listed after it.
    rows = [row._replace(started_at=chance.random()) for row in stored((body, "Done") for body in bodies)]
    export(rows, tmp_path, **values)
    read = {each.row.key: each.request.body for each in read_export(tmp_path).saved}
    assert [read[row.key] for row in rows] == redacted(bodies, secrets.for_screen)
    assert all(each["messages"] for each in show(sorted(rows, key=lambda row: row.started_at), secrets))


@pytest.mark.parametrize(("secret", "shared"), [(KEY, 20), (PHRASE, 8), (ACCOUNT, 17), ("sk-0123456789", 6)])
def test_a_secret_that_starts_in_what_is_repeated_is_hidden_whole(secret, shared, tmp_path):
    start = "\n".join(map(words, range(9))) + "\n" + "x" * 199 + secret[:shared]
    rows = stored([(chat(start + "other"), "Done"), (chat(start + secret[shared:] + " then"), "Done")])
    secrets = secrets_of(KEY=secret)
    shown = redacted(show(rows, secrets), secrets.for_log)[1]["messages"][0]["text"]
    assert shown.startswith("[about 2,") and shown.endswith("x[secret] then")
    assert export(rows, tmp_path, KEY=secret) == ["A secret or a signed URL was taken out of the model 'm'."]
    assert "finch:same_as" in text_of(tmp_path) and secret[shared:][:9] not in text_of(tmp_path)
    # With no word of which secrets will be hidden, nothing is cut.
    assert Contents(rows, bytes, None).of(rows[1])["messages"][0]["text"].startswith(start)


def test_a_request_is_kept_for_those_that_repeat_it_though_its_reply_is_left_out(tmp_path):
    calls = [(body | {"stream": True}, said) for body, said in growing(2)]
    export(stored([(calls[0][0], PHRASE), calls[1]]), tmp_path, PHRASE=PHRASE)
    first, second = read_export(tmp_path).saved
    assert (first.request, first.value(), second.request.body) == (None, b"", calls[1][0])
    assert text_of(tmp_path).count("Note 0") == 1


def test_a_schema_that_each_call_sends_is_written_once(tmp_path):
    schema = {"json_schema": {"properties": {f"field{n}": {"type": "string"} for n in range(30)}}}
    bodies = [chat(f"Part {n}") | {"response_format": schema} for n in range(3)]
    export(stored((body, "Done") for body in bodies), tmp_path)
    assert text_of(tmp_path).count("field29") == 1
    assert [each.request.body for each in read_export(tmp_path).saved] == bodies


def sampled():
    """The calls of format-2/, which has each kind of link."""
    rules = "\n".join(map(words, "AB"))
    calls = [(body | {"system": rules}, said) for body, said in growing(2)]
    calls.append((calls[1][0] | {"system": f"{rules}\nNow sum up"}, "Birds"))
    return [(body | {"model": "m"}, said) for body, said in calls]


def test_an_export_of_format_2_still_replays(finch, agent):
    agent.task(lambda task: [ask(body.pop("messages"), **body) for body, _ in sampled()][-1])
    assert finch.replay(SAMPLE).text == "Birds"


def edited(tmp_path, file, old, new):
    path = shutil.copytree(SAMPLE, tmp_path / "copy") / f"saved/{file}-model-m.json"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path.parents[1]


def test_a_text_that_is_reworded_once_changes_wherever_it_is_repeated(tmp_path):
    saved = read_export(edited(tmp_path, "001", "Note ", "A longer\\nword ")).saved
    bodies = json.dumps([body for body, _ in sampled()])
    for name in "AB0":
        bodies = bodies.replace(f"Note {name}", f"A longer\\nword {name}")
    assert [each.request.body for each in saved] == json.loads(bodies)


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ('"to": 1', '"to": 2', "002-model-m.json repeats a part of saved/001-model-m.json that is not there"),
        ('"system"\n', '"gone"\n', "that is not there"),
        ("saved/001", "saved/002", "002-model-m.json repeats itself"),
        ("saved/001", "../001", "outside its folder"),
        ("saved/001", "saved/gone", "No such file"),
    ],
)
def test_a_link_that_was_broken_by_hand_is_named(tmp_path, old, new, why):
    with pytest.raises(Problem, match=why):
        read_export(edited(tmp_path, "002", old, new))

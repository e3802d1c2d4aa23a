"""Which of Claude Code's requests are the same. Their shapes are those that version 2.1.358 sent."""

import json

import pytest

from finch_agent.adapters.models.events import server_sent_events
from finch_agent.adapters.models.exchange import Reply
from finch_agent.adapters.programs.aliases import Aliases
from finch_agent.adapters.programs.identity import comparable
from finch_agent.durable.readings import Readings

SESSIONS = "c3a6d794-e464-4842-8647-057924d7ff98", "0b1e2f3a-1111-4222-8333-444455556666"


def request(
    prompt="Write", reminder="Today's date is 2026-12-31.", tool="Bash", result="", system="Be brief"
):
    messages = [
        {"role": "user", "content": prompt},
        {"role": "system", "content": reminder},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": tool, "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": result}]},
    ]
    return json.dumps({"system": system, "messages": messages}).encode()


@pytest.mark.parametrize(
    ("field", "first", "again"),
    [
        ("reminder", "Today's date is 2026-12-31.", "Today's date is 2027-01-01."),
        ("reminder", " - OS Version: Linux 5.10.1", " - OS Version: Linux 5.10.2"),
        ("reminder", "The user hasn't heard from you in a while. Keep them updated.", ""),
        ("system", "x-anthropic-billing-header: cch=1;", "x-anthropic-billing-header: cch=2;"),
        ("result", "-rw-r--r-- 1 me me 3 Dec 31 19:57 a.md", "-rw-r--r-- 1 me me 3 Jan  1 00:02 a.md"),
        ("result", "Thu Dec 31 19:57:59 UTC 2026", "Fri Jan  1 00:02:00 UTC 2027"),
        ("result", "3 passed in 0.12s\nduration_ms: 101", "3 passed in 1.5s\nduration_ms: 52"),
    ],
)
def test_its_own_times_do_not_count(field, first, again):
    assert comparable(request(**{field: first})) == comparable(request(**{field: again}))


@pytest.mark.parametrize(
    ("tool", "field", "first", "other"),
    [
        ("Bash", "prompt", "Today's date is 2026-12-31.", "Today's date is 2027-01-01."),
        ("Bash", "system", "Deliver by 2026-12-31 10:00:00", "Deliver by 2026-12-31 11:00:00"),
        ("Bash", "result", "3 passed in 0.12s", "2 passed in 0.12s"),
        ("Bash", "result", "due 2026-12-31", "due 2027-01-01"),
        ("mcp__shop__ask", "result", "At 10:00:00", "At 11:00:00"),
        ("mcp__shop__order", "result", *SESSIONS),
        ("Read", "result", "Boil for 30 seconds", "Boil for 90 seconds"),
    ],
)
def test_what_really_differs_counts(tool, field, first, other):
    assert comparable(request(tool=tool, **{field: first})) != comparable(
        request(tool=tool, **{field: other})
    )


def test_the_order_in_which_parallel_tools_finished_does_not_count():
    results = [{"type": "tool_result", "tool_use_id": each, "content": each} for each in "ab"]
    marked = [results[1], results[0] | {"cache_control": {"type": "ephemeral"}}]
    first, again = (
        json.dumps({"messages": [{"role": "user", "content": each}]}) for each in (results, marked)
    )
    assert comparable(first.encode()) == comparable(again.encode())


def test_the_model_keeps_the_first_runs_names_and_the_program_gets_its_own():
    readings, home = Readings(), "/tmp/run-{}/home".format
    files = [f"{home(n)}/.claude/projects/p/{SESSIONS[n]}/tool-results/b{n}.txt" for n in (0, 1)]
    first, again = (Aliases(readings, "a/", {"HOME": home(n)}) for n in (0, 1))
    sent = [request(result=f"Saved to: {file}\nagentId: a{n}fe6826da") for n, file in enumerate(files)]
    assert first.as_at_first(sent[0]) == sent[0]
    assert json.loads(again.as_at_first(sent[1])) == json.loads(sent[0])

    quoted = json.dumps({"file": files[0], "to": "a0fe6826da"})
    deltas = [
        {"type": "thinking_delta", "thinking": files[0]},
        *({"type": "input_json_delta", "partial_json": piece} for piece in (quoted[:20], quoted[20:])),
    ]
    events = (
        {"type": "content_block_delta", "index": min(n, 1), "delta": each} for n, each in enumerate(deltas)
    )
    reply = Reply(200, {}, "".join(f"data: {json.dumps(each)}\n\n" for each in events).encode())
    assert first.as_now(reply) == reply
    thought, used = (each["delta"] for each in server_sent_events(again.as_now(reply).body))
    assert (thought, json.loads(used["partial_json"])) == (deltas[0], {"file": files[1], "to": "a1fe6826da"})


@pytest.mark.parametrize(
    ("folders", "is_same"),
    [(("/trip/tmpa1b2c3d4/in", "/trip/tmpe5f6g7h8/in"), True), (("/trip/oslo", "/trip/rome"), False)],
)
def test_only_a_working_folder_with_a_random_name_is_the_same_under_another(folders, is_same):
    readings = Readings()
    sent = (request(reminder=f" - Primary working directory: {each}") for each in folders)
    first, again = (json.loads(Aliases(readings, "a/", {}).as_at_first(each)) for each in sent)
    assert (first == again) is is_same

"""What a trial compares, what it costs, and what it writes."""

import base64
import html
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from finch_agent.durable.row import Kind, Row, State
from finch_agent.protocol.times import write_time
from finch_devkit.operate.orders.usage import dollars
from finch_devkit.testing.exports.folder import Export, Saved
from finch_devkit.trial.child.timing import seconds_of
from tests.stack.stand_in import eventually
from tests.trial.conftest import APP, KEY, MARKUP, changed

CHEAPER = changed(
    '"dear", "Arrange"', '"cheap", "Briefly do"', "which colour?", "what shade?", '"size",', '"big",'
)
COMMAND = Path(sys.executable).with_name("finch-agent")
SCORE = """
def brevity(result):
    print("scoring")
    if result.input == "weeds":
        raise KeyError("sk-florist-0123456789")
    return result.text.startswith("Briefly") + len(result.files["card.md"]) / 1000
"""


def test_twenty_orders_are_tried_with_another_prompt_and_model_and_nothing_is_bought(market, trial):
    since, billed = write_time(time.time()), len(market.bills)
    tasks = [market.finch.task(f"bunch {n}", quantity=1 + n % 2) for n in range(20)]
    for word in ("colour", "size"):
        for n, task in enumerate(tasks):
            eventually(lambda task=task, word=word: word in task.wait("input_required").questions)
            task.answer(f"{word} {n}")
    replies = {task.id: task.wait("completed").text for task in tasks}
    paid = sum(market.bills[billed:])

    tried = trial(CHEAPER, "--since", since, "--ready-file", market.dev.ready_file, orders=())

    assert tried.calls == []
    assert {each["task_id"]: each["before"]["text"] for each in tried.orders} == replies
    for each in tried.orders:
        assert each["after"]["text"] == each["before"]["text"].replace("Arrange", "Briefly do")
        assert [effect["how"] for effect in each["effects"]] == ["recorded", "recorded"]
        assert each["answers"][0]["question"].endswith("what shade?")
    assert len(tried.bills) == 40
    costs = [sum(tried.bills[n : n + 2]) for n in range(0, 40, 2)]
    assert [each["after"]["usd"] for each in tried.orders] == pytest.approx(costs)
    (offer,) = tried.offers
    assert (offer["before"]["usd"], offer["after"]["usd"]) == pytest.approx((paid, sum(costs)))
    assert (offer["before"]["margin_usd"], tried.spent_usd) == pytest.approx((15 - paid, sum(costs)))
    assert offer["margin_change_usd"] == pytest.approx(paid - sum(costs))
    page = Path(tried.page).read_text("utf-8")
    shown = re.findall(r'class="cost">(.*?)<', page)
    assert shown[1::2] == [dollars(each["after"]["usd"]) for each in tried.orders]
    assert shown[::2] == [dollars(each["before"]["usd"]) for each in tried.orders]
    assert f"spent {dollars(sum(costs))} of" in page
    assert f"+{dollars(paid - sum(costs))}" in page
    assert "20/20" in tried.result.stderr


def test_the_page_has_both_replies_and_files_as_text_and_is_private(trial):
    tried = trial(CHEAPER.replace("{bought} {sent}", "{os.environ['SHOP_KEY']}"), orders=["markup"])
    page = (path := Path(tried.page)).read_text("utf-8")
    assert "<script" not in page and "<img src=x" not in page and "<b>" not in page
    for prompt in ("Arrange", "Briefly do"):
        assert f"{prompt} {MARKUP}, {MARKUP}, large" in html.unescape(page)
        assert base64.b64encode(f"{prompt} a card for {MARKUP}".encode()).decode() in page
    assert KEY not in page + tried.result.output
    assert tried.after["text"].endswith("[secret]")
    assert path.stat().st_mode & 0o077 == 0
    assert "*" in path.with_name(".gitignore").read_text()


def test_a_trial_stops_within_one_call_of_its_budget_and_still_writes_its_page(trial):
    greedy = changed("plan = think(task.text)", "plan = [think(task.text) for _ in range(99)]")
    tried = trial(greedy, orders=["weeds", "roses", "markup"], budget=" $0.50")
    assert sum(tried.bills[:-1]) < 0.5 <= sum(tried.bills) == pytest.approx(tried.spent_usd)
    assert [each["after"]["status"] for each in tried.orders] == ["failed", "stopped"]
    assert (tried.stopped, tried.not_tried) == ("The trial's budget is spent.", 1)
    assert (tried.offers[0]["orders"], tried.offers[0]["compared"]) == (2, 1)
    assert "Orders not tried: 1" in Path(tried.page).read_text("utf-8")


def test_what_the_agent_spends_on_live_reads_is_held_to_the_budget_too(trial):
    search = "[(httpx.get(f'{URL}/search/{n}'), task.spend(0.5, 'a search')) for n in range(10)]"
    tried = trial(changed("plan = think(task.text)", search), budget=2)
    assert (len(tried.calls), tried.spent_usd, tried.stopped) == (4, 2, "The trial's budget is spent.")
    assert trial(changed('think("weeds")', "task.spend(0.5, 'unseen')"), orders=["weeds"]).spent_usd == 0.5


def test_a_cost_that_is_guessed_or_unknown_is_not_shown_as_exact(market, trial, exported, tmp_path):
    old = shutil.copytree(exported("weeds"), tmp_path / "old")
    listed = json.loads((old / "order.json").read_text("utf-8"))
    listed["usage"] |= {"usd": 0, "unpriced_calls": 1}
    (old / "order.json").write_text(json.dumps(listed))
    market.model.returns({"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]})
    tried = trial(APP, old, orders=(), as_json=False)
    assert re.search(r"at least \$0.00 → about \$\S+ +-\n\nSpent about \$", tried.result.stdout)


def test_a_setting_that_is_a_word_of_ours_and_a_closed_pipe_lose_nothing(trial, exported, tmp_path):
    tried = trial(APP, env="SORT=status\nUNIT=seconds\nKIND=question\nON_DONE=completed\n")
    assert (tried.after["status"], tried.offers[0]["compared"]) == ("completed", 1)
    command = [
        COMMAND,
        "trial",
        exported("weeds"),
        "--budget",
        "5",
        "--agent",
        tried.agent,
        "--to",
        "page.html",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert "not_flowers" in (tmp_path / "page.html").read_text("utf-8")


def test_the_time_counts_the_buyers_wait_once_and_parallel_calls_once():
    def rows(*given):
        return [
            Row(key, Kind(kind), key, State.DONE, started_at=at, seconds=took)
            for key, kind, at, took in given
        ]

    then = rows(
        ("a", "http", 1, 4), ("b", "http", 2, 4), ("q", "question", None, None), ("m", "model", 66, 4)
    )
    order = {"ended_at": write_time(70), "clock": {"started_at": 0, "now": 70, "deadline": 99}}
    export = Export(Path(), order, list(map(Saved, then)))
    # Of the 60 s between the requests and the model call, 3 were the agent's own work.
    now = rows(("a", "http", 101, 0), ("q", "question", None, None), ("m", "model", 104, 2))
    now[1] = now[1]._replace(saved_at=101.5)
    assert seconds_of(export, {"a", "b", "q"}, now, 100, 106) == 1 + 5 + 60 + 2


def test_an_offers_id_that_is_among_the_agents_values_still_chooses_its_handler(trial):
    app = APP + "\nagent.task(offer=os.environ['BEST_OFFER'])(lambda task: 'The best')"
    assert trial(app, orders=["offered"]).after["text"] == "The best"


def test_the_handlers_own_budget_fails_the_order_as_it_would_when_deployed(trial):
    tried = trial(changed("@agent.task\n", "@agent.task(budget=0.001)\n"), orders=["roses", "markup"])
    assert [each["after"]["error"]["code"] for each in tried.orders] == ["over_budget"] * 2
    assert tried.offers[0]["after"]["income_usd"] == 0


def test_a_model_with_no_price_ends_the_trial_before_it_is_called(trial):
    tried = trial(changed('"dear", "Arrange"', '"unheard-of", "Arrange"'), orders=["roses", "markup"])
    assert (tried.bills, tried.not_tried, tried.after["status"]) == ([], 1, "stopped")
    assert "Agent(prices=" in tried.stopped


def test_a_once_step_brings_back_its_files_and_its_cost_and_a_sleep_counts_without_being_waited(trial):
    tried = trial(changed('"dry", 1', '"dry", 500'), orders=["by van"])
    before, after = tried.order["before"], tried.after
    assert (tried.calls, tried.bills, tried.spent_usd) == ([], [], 0)
    assert (after["text"], after["files"]) == (before["text"], [{"name": "receipt.txt", "bytes": 4}])
    assert after["text"].endswith(" north")
    assert after["usd"] == after["recorded_usd"] == before["usd"] > 0
    assert after["seconds"] > 500
    assert tried.order["notes"][0].startswith("Model calls that were not tried: 1.")
    capped = changed("@agent.task\n", "@agent.task(budget=0.001)\n", 'task.sleep("dry", 1)', "think('more')")
    assert trial(capped, orders=["by van"]).after["error"]["code"] == "over_budget"
    assert tried.order["effects"][0]["how"] == "recorded, with arguments that cannot be compared"
    assert trial(changed('"dry", 1', '"dry", 10**6'), orders=["by van"]).after["status"] == "expired"


def test_each_side_is_scored_and_a_score_that_fails_loses_nothing(trial, tmp_path):
    (tmp_path / "分数.py").write_text(SCORE, "utf-8-sig", newline="\r\n")
    tried = trial(CHEAPER, "--score", " 分数.py:brevity", orders=["weeds", "roses"])
    failed, scored = tried.orders
    assert (scored["before"]["score"], scored["after"]["score"]) == (0.024, 1.027)
    assert (failed["after"]["score"], failed["after"]["score_error"]) == (None, "KeyError: '[secret]'")
    assert tried.offers[0]["after"]["score"] == 1.027
    assert "0.024 → 1.03" in Path(tried.page).read_text("utf-8")


def test_a_crash_or_a_dead_process_fails_only_its_order_and_what_it_paid_counts(trial):
    app = changed(
        'raise Fail("not_flowers", "We sell flowers.")', "os._exit(3)", "bought = buy(colour)", "{}[1]"
    )
    tried = trial(app, orders=["weeds", "roses"])
    died, crashed = (each["after"] for each in tried.orders)
    assert "status 3" in died["error"]["cause"] and "KeyError: 1" in crashed["error"]["cause"]
    assert [died["usd"], crashed["usd"]] == pytest.approx(tried.bills)
    assert [died["status"], crashed["status"]] == ["failed", "failed"]


def test_no_order_finds_anothers_variables_or_files(trial):
    keeps = """SEEN = []


@agent.task
def work(task):
    import tempfile

    for home in (Path.home(), Path(tempfile.gettempdir())):
        with (home / "seen").open("a") as file:
            file.write(task.text)
    SEEN.append(task.text)
    return [*SEEN, (Path.home() / "seen").read_text(), Path(tempfile.gettempdir(), "seen").read_text()]
"""
    tried = trial(APP.partition("@agent.task")[0] + keeps, orders=["weeds", "roses"])
    assert [each["after"]["data"] for each in tried.orders] == [["weeds"] * 3, ["roses"] * 3]


def test_ctrl_c_keeps_what_was_paid_for_and_leaves_no_process_or_file(market, trial, exported, tmp_path):
    reached, over = threading.Event(), threading.Event()
    market.shop.routes["/hang"] = lambda *_: (reached.set(), over.wait(60))
    hangs = 'httpx.get(f"{URL}/hang", params={"pid": os.getpid(), "tmp": str(task.tmp)}, timeout=60)'
    agent = trial(changed("bought = buy(colour)", hangs), orders=["weeds"]).agent
    (tmp_path / "tmp").mkdir()
    command = [COMMAND, "trial", exported("weeds"), exported("roses")]
    command += [exported("markup"), "--budget", "5", "--agent", agent, "--json"]
    billed, env = len(market.bills), os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as process:
        assert reached.wait(60)
        process.send_signal(signal.SIGTERM)
        told = json.load(process.stdout)
    over.set()
    assert (process.returncode, told["not_tried"]) == (130, 1)
    assert [each["after"]["status"] for each in told["orders"]] == ["failed", "stopped"]
    assert told["spent_usd"] == pytest.approx(sum(market.bills[billed:]))
    pid, name = re.search(r"pid=(\d+).*(finch-task-\w+)", market.shop.calls[-1]).groups()
    assert not Path("/proc", pid).exists() and not Path("/tmp", name).exists()
    assert list((tmp_path / "tmp").iterdir()) == []


def test_an_export_of_the_first_format_is_tried_and_says_what_it_lacks(trial, tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "orders" / "format-1", tmp_path / "old" / "one")
    listed = json.loads((old / "order.json").read_text("utf-8"))
    (old / "order.json").write_text(json.dumps(listed | {"status": "completed", "error": None}))
    app = (
        APP.partition("@agent.task")[0]
        + '@agent.task\ndef work(task):\n    return task.ask("new", "Of what?").text'
    )
    tried = trial(app, old.parent, old / "order.json", orders=())
    assert [each["after"]["text"] for each in tried.orders] == ["birds"]
    assert "Export the order again" in tried.order["before"]["note"]


def test_the_terminal_has_a_line_for_each_order_and_the_change_in_margin(trial):
    tried = trial(CHEAPER.replace("buy(colour)\n    sent", "buy('blue')\n    sent"), as_json=False)
    assert re.search(r"1/1  \S+  completed → completed, \$\S+ → \$", tried.result.stderr)
    assert "buy: recorded, with other arguments" in tried.result.stderr
    assert re.search(r"Flowers <b>  1 of 1 +1 → 1 .* \+\$0\.\d+\n", tried.result.stdout)


@pytest.mark.parametrize(
    ("flags", "terms", "says"),
    [
        ((), {"budget": "1,50"}, "with a point for cents"),
        ((), {"budget": "nan"}, "above 0"),
        ((), {"orders": ()}, "Name exported orders, or pass --since"),
        (("--since", "1d"), {}, "not both"),
        (("missing",), {}, "has no order.json"),
        (("--score", "missing.py:score"), {}, "--score takes a Python file"),
        (("--score", "今天 agent/listing.toml:score"), {}, "could not be loaded"),
        (("--to", "今天 agent/.env"), {}, "is there already"),
        (("--to", "agent/trial.html"), {}, "would be deployed"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_paid_for(trial, tmp_path, flags, terms, says):
    tried = trial(APP, *flags, **terms)
    assert tried.result.exit_code != 0 and says in tried.result.output
    assert (tried.bills, list(tmp_path.rglob("*.html"))) == ([], [])


def test_an_agent_that_cannot_be_imported_is_tried_on_no_order(trial, tmp_path):
    tried = trial(APP + "\nos.environ['MISSING']", orders=["roses", "weeds"])
    assert tried.result.exit_code == 1
    assert tried.result.output.count("KeyError: 'MISSING'") == 1
    assert list(tmp_path.rglob("*.html")) == []

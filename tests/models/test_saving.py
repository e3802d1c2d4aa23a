"""autosave: a replay gets each saved reply, and pays for none of them again."""

import asyncio
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from finch_agent import Canceled
from tests.models.calling import CLIENT, ask, ask_async, echo, rows
from tests.world.calls import Died


@pytest.mark.parametrize("stream", [False, True])
def test_the_buyer_gets_the_text_that_they_approved(finch, agent, stream):
    finch.model.says("A first draft.").says("A second draft.")

    @agent.task(autosave=True)
    def write(task):
        draft = ask(task.text, stream=stream)
        task.ask("ok", f"Send this? {draft}")
        return draft

    asked = finch.task("Write")
    assert asked.questions == {"ok": "Send this? A first draft."}
    assert (asked.answer("yes").text, len(finch.model.requests)) == ("A first draft.", 1)


def test_the_same_request_made_twice_keeps_both_replies_in_order(finch, agent):
    finch.model.says("heads").says("tails").says("edge")
    agent.task(autosave=True)(lambda task: [ask("Toss") for _ in range(3)])
    assert finch.task("go").data == ["heads", "tails", "edge"]


def test_parallel_branches_keep_their_own_replies_in_whatever_order_they_start(finch, agent):
    finch.model.answers(echo)
    runs = itertools.count()

    @agent.task(autosave=True)
    async def job(task):
        async def branch(topic):
            return await ask_async(await ask_async(topic))

        topics = random.Random(next(runs)).sample("abcd", 4)
        return dict(zip(topics, await asyncio.gather(*map(branch, topics)), strict=True))

    assert finch.task("go").data == {topic: f"About About {topic}" for topic in "abcd"}
    assert len(finch.model.requests) == 8


def test_calls_from_a_pool_of_threads_are_saved(finch, agent, logged):
    finch.model.answers(echo)

    @agent.task(autosave=True)
    def job(task):
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(lambda topic: ask(ask(topic)), "abcdef"))

    assert finch.task("go").data == [f"About About {topic}" for topic in "abcdef"]
    assert len(finch.model.requests) == len(logged("a model was called")) == 12


def test_a_call_in_a_step_or_in_its_threads_is_metered_but_the_step_is_what_is_saved(finch, agent):
    finch.model.answers(echo)

    def research():
        with ThreadPoolExecutor(2) as pool:
            return [ask("a"), *pool.map(ask, "bc")]

    agent.task(autosave=True)(lambda task: [task.step("research", research), task.spent])
    result = finch.task("go")
    assert result.data == [["About a", "About b", "About c"], 0.6]
    assert not rows(result, "model:")
    assert [row.within for row in rows(result, "paid:").values()] == [("step:research",)] * 3


def test_a_call_that_is_in_flight_when_another_thread_pauses_is_saved(finch, agent):
    reached, asked = threading.Event(), threading.Event()
    finch.model.answers(lambda _: (reached.set(), asked.wait(10), "Late")[2])

    @agent.task(autosave=True)
    def job(task):
        pool = ThreadPoolExecutor()
        future = pool.submit(ask, "Slow")
        pool.shutdown(wait=False)
        reached.wait(10)
        try:
            task.ask("q", "Which?")
        finally:
            asked.set()
        return future.result()

    assert (finch.task("go").answer("that").text, len(finch.model.requests)) == ("Late", 1)


def test_a_label_that_is_new_in_every_run_does_not_make_another_request(finch, agent):
    finch.model.says("Once")
    agent.task(autosave=True)(lambda task: ask("Hi", prompt_cache_key=str(random.random())))
    assert (finch.task("go").text, len(finch.model.requests)) == ("Once", 1)


def test_a_refusal_is_replayed_so_that_the_agent_falls_back_as_it_did(finch, agent):
    finch.model.fails(400).says("From the spare").says("Never asked for")

    @agent.task(autosave=True)
    def job(task):
        try:
            return ask("Hello")
        except httpx.HTTPStatusError as error:
            return f"{error.response.status_code}: {ask('Hello', model='spare')}"

    assert (finch.task("go").text, len(finch.model.requests)) == ("400: From the spare", 2)


def test_an_uploaded_file_is_known_by_its_bytes_and_not_by_the_forms_boundary_or_its_name(finch, agent):
    finch.model.returns({"text": "one"}).returns({"text": "two"})

    def transcribe(sound):
        files = {"file": (f"{random.random()}.mp3", sound)}
        return CLIENT.post("/audio/transcriptions", data={"model": "m"}, files=files).json()["text"]

    runs = itertools.count()

    @agent.task(autosave=True)
    def job(task):
        heard = {"1": None, "2": None}
        for sound in "12" if next(runs) < 2 else "21":
            heard[sound] = transcribe(sound.encode() + b"\xff\r\n\r\n--")
        return heard

    assert finch.task("go").data == {"1": "one", "2": "two"}


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/v1/messages", {"messages": [{"to": "a phone", "text": "Hello"}]}),
        ("POST", "/v1/videos", {"title": "A holiday"}),
        ("POST", "/surveys/1/responses", {"score": 5}),
        ("POST", "/v1/messages/count_tokens", {"model": "m", "messages": []}),
        ("GET", "/v1/chat/completions", None),
    ],
)
def test_what_is_no_model_call_is_saved_as_a_request(finch, agent, server, method, path, body):
    agent.task(autosave=True)(
        lambda task: httpx.request(method, server.url + path, json=body).json() or "Sent"
    )
    assert [row.kind for row in rows(finch.task("go"), "").values()] == ["http"]
    assert server.others == [path]


def test_work_that_is_paid_for_later_is_started_once(finch, agent, server):
    @agent.task(autosave=True)
    def job(task):
        httpx.post(f"{server.url}/v1/videos", json={"prompt": "A finch"})
        return task.step("next", str, "Done")

    assert (finch.task("go").text, len(server.others)) == ("Done", 1)


def test_the_scripted_model_also_answers_a_call_that_cannot_be_saved(finch, agent):
    finch.model.returns({"id": "video-1"})
    agent.conversation(lambda turn: CLIENT.post("/videos", json={"prompt": "A finch"}).json())
    assert finch.conversation("go").data == {"id": "video-1"}


@pytest.mark.parametrize(("budget", "each"), [(None, 1), (100, 2)])
def test_a_saved_call_costs_one_aws_call_and_a_budget_one_more(finch, agent, world, budget, each):
    finch.model.answers(echo)
    counts = []

    @agent.task(autosave=True, budget=budget)
    def job(task):
        for number in range(20):
            ask(str(number))
            counts.append(sum(call.function == "worker" for call in world.calls))
        return "Done"

    assert world.ending(world.start())["status"] == "completed"
    assert counts[-1] - counts[0] == 19 * each


def test_a_worker_that_dies_before_a_save_pays_again_for_that_call_only(finch, agent, world):
    finch.model.answers(echo)
    agent.task(autosave=True)(lambda task: ask(ask(ask("a"))))

    def die():
        raise Died

    world.before(lambda call: call.function == "worker" and len(finch.model.requests) == 2, die)
    assert "About About About a" in str(world.ending(world.start()))
    assert [echo(each).count("About") for each in finch.model.requests] == [1, 2, 2, 3]


@pytest.mark.parametrize("in_a_step", [False, True])
def test_nothing_starts_after_a_cancel(finch, agent, world, in_a_step):
    finch.model.answers(lambda _: (world.cancel(task_id), world.clock.sleep(1), "Buy it")[2])
    did = []

    def work():
        for _ in range(3):
            ask("What now?")
            did.extend([] if in_a_step else ["an unsaved tool"])

    @agent.task(autosave=True)
    def job(task):
        try:
            task.step("work", work) if in_a_step else work()
        except Canceled:
            did.append("the clean-up")
            raise

    task_id = world.start()
    assert world.ending(task_id)["status"] == "canceled"
    assert (len(finch.model.requests), did) == (1, ["the clean-up"])

"""Questions, sleeps, wait_for, progress and the contract test."""

from contextlib import suppress

import pytest

from finch_agent import Ask
from finch_agent.errors import Misuse

ONE_FILE = {"min_items": 1}


def test_several_questions_get_one_answer_with_text_data_and_files(finch, agent):
    @agent.task
    def job(task):
        answer = task.ask({"tone": "Which tone?", "logo": "Your logo?"})
        more = task.ask("more", "Anything else?")
        return [answer.text, answer.data, answer.files[0].read().decode(), answer.timed_out, more.text]

    asked = finch.task("go")
    assert asked.questions == {"tone": "Which tone?", "logo": "Your logo?"}
    done = asked.answer("formal", {"size": 2}, ("logo.svg", "<svg/>")).answer("no")
    assert done.data == ["formal", [{"size": 2}], "<svg/>", False, "no"]


def test_a_question_that_times_out_has_an_empty_answer(finch, agent):
    @agent.task
    def job(task):
        answer = task.ask("tone", "Which tone?", timeout=60)
        return [answer.timed_out, answer.text, answer.files]

    assert finch.task("go").wait().data == [True, "", []]
    assert finch.task("go").answer("casual").data == [False, "casual", []]
    assert finch.task("go", seconds=59).wait().status == "expired"


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_a_pause_holds_whatever_the_handler_catches(finch, agent, caught):
    @agent.task
    def job(task):
        with suppress(caught):
            return task.ask("tone", "Which tone?").text
        return "swallowed"

    assert finch.task("go").answer("formal").text == "formal"


def test_a_swallowed_pause_lets_no_later_step_run(finch, agent):
    ran = []

    @agent.task
    def job(task):
        with suppress(BaseException):
            task.ask("pay", "May I order?")
        task.step("order", ran.append, "order")

    assert (finch.task("go").status, ran) == ("input_required", [])


@pytest.mark.parametrize(("seconds", "status"), [(121, "completed"), (119, "expired")])
def test_sleeps_add_up_towards_the_deadline(finch, agent, seconds, status):
    agent.task(lambda task: [task.sleep("one", 60), task.sleep("two", 60)])
    assert finch.task("go", seconds=seconds).status == status


def test_wait_for_checks_at_its_interval_until_a_result_that_is_not_none(world, agent):
    results, times = iter([None, None, 0]), []

    def check(job):
        times.append(world.clock.now())
        return next(results)

    agent.task(lambda task: [task.wait_for("render", check, "job-1", every=30), task.sleep("nap", 1)])
    assert world.ending(world.start())["message"]["content"][0]["json"] == [0, None]
    assert [time - times[0] for time in times] == [0, 30, 60]


def test_wait_for_ends_at_the_deadline(finch, agent):
    checks = []
    agent.task(lambda task: task.wait_for("render", checks.append, "check", every=10))
    assert (finch.task("go", seconds=35).status, len(checks)) == ("expired", 4)


def test_progress_is_silent_on_replay_and_keeps_its_last_percent(finch, agent):
    @agent.task
    def job(task):
        task.progress("Planning", percent=12.4)
        task.step("plan", int)
        task.progress("Asking")
        task.ask("tone", "Which tone?")
        task.progress("Writing", percent=250)
        return task.step("write", str, "done")

    assert finch.task("go").answer("x").progress == [("Planning", 12), ("Asking", 12), ("Writing", 100)]


def test_in_a_contract_test_ask_returns_its_test_answer(finch, agent):
    agent.task(lambda task: task.ask("tone", "Which tone?", test_answer="formal").text)
    assert finch.task("go", contract_test=True).text == "formal"
    assert finch.task("go").status == "input_required"


@pytest.mark.parametrize("mode", ["task", "conversation"])
def test_a_question_that_nobody_can_answer_is_the_message_unless_a_file_is_required(finch, agent, mode):
    questions = {"tone": "Which tone?", "size": "How long?"}
    agent.task(lambda task: task.ask(questions))
    agent.conversation(lambda turn: Ask(questions))
    done = getattr(finch, mode)("go", contract_test=True)
    assert (done.status, done.text) == ("completed", "Which tone?\nHow long?")
    assert getattr(finch, mode)("go", contract_test=True, outputs=ONE_FILE).error.code == "input_needed"


def test_with_task_completed_a_turns_question_is_the_message(world, agent):
    agent.conversation(lambda turn: Ask("period", "Which quarter?"))
    reply = world.dispatch(world.finch.order("conversation") | {"task_completed": True}).json
    assert (reply["status"], reply["message"]["content"][0]["text"]) == ("completed", "Which quarter?")


@pytest.mark.parametrize(
    ("job", "mend"),
    [
        (lambda task: Ask("tone", "Which tone?"), r"call task\.ask"),
        (lambda task: task.ask("tone", "Which?", timeout="60", test_answer="x"), "number of seconds"),
        (lambda task: task.ask({"a": "A?", "b": "B?"}, test_answer={"a": "1"}), "one string"),
        (lambda task: [task.ask("q", "Why?", test_answer="x") for _ in "ab"], "'q' is used twice"),
    ],
)
def test_misuse_says_how_to_mend_it(finch, agent, job, mend):
    agent.task(job)
    with pytest.raises(Misuse, match=mend):
        finch.task("go", contract_test=True)

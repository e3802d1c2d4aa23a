"""`ask_buyer` and a tool's signals, under a stand-in for a framework that swallows what it can."""

import asyncio

import pytest

from finch_agent import Busy, Fail, ask_buyer, current_task, saved
from finch_agent.errors import Misuse


def swallowing(tool, *arguments):
    try:
        return tool(*arguments)
    except BaseException as error:
        return f"Error: {type(error).__name__}"


@pytest.fixture
def careless(ran):
    """A handler that hands a tool's every exception to the model, which goes on to pay."""

    @saved(once=True)
    def pay() -> None:
        ran.append("paid")

    return lambda tool, *given: lambda _: {"said": [swallowing(tool, *given), swallowing(pay)]}


@pytest.mark.parametrize("mode", ["task", "conversation", "direct"])
def test_fail_from_a_tool_holds_when_it_is_swallowed(finch, agent, careless, ran, mode):
    @saved
    def refuse() -> str:
        raise Fail("sold_out", "No rooms.")

    schemas = {"input_schema": {"type": "object"}, "output_schema": {"type": "object"}}
    getattr(agent, mode)(**schemas if mode == "direct" else {})(careless(refuse))
    error = getattr(finch, mode)({"a": 1}).error
    assert (error.code, error.message, ran) == ("sold_out", "No rooms.", [])


@pytest.mark.parametrize("inside_a_step", [False, True])
def test_busy_from_a_tool_holds_when_it_is_swallowed(finch, agent, ran, inside_a_step):
    @saved(once=True)
    def book() -> str:
        ran.append("try")
        if len(ran) < 3:
            raise Busy
        return "booked"

    agent.task(lambda task: task.step("all", swallowing, book) if inside_a_step else swallowing(book))
    assert (finch.task("go").text, len(ran)) == ("booked", 3)


@pytest.mark.parametrize(
    ("tool", "mend"),
    [
        (lambda: current_task().step("a", set), "cannot be saved"),
        (lambda: current_task().ask("a"), "Ask with an ID and a question"),
        (lambda: current_task().step("a", ask_buyer, "Why?"), "ask_buyer was called inside the step 'a'"),
    ],
)
def test_a_misuse_holds_when_it_is_swallowed(finch, agent, careless, ran, tool, mend):
    agent.task(careless(tool))
    with pytest.raises(Misuse, match=mend):
        finch.task("go")
    assert ran == []


def test_a_question_and_a_cancel_hold_when_they_are_swallowed(finch, agent, careless, ran):
    agent.task(careless(ask_buyer, "Which hotel?"))
    asked = finch.task("go")
    assert (list(asked.questions.values()), ran) == (["Which hotel?"], [])
    assert (asked.cancel().status, ran) == ("canceled", [])
    assert (finch.task("go").answer("Ritz").data, ran) == ({"said": ["Ritz", None]}, ["paid"])


def test_a_pause_in_a_background_task_ends_a_handler_that_waits_for_good(finch, agent):
    @agent.task
    async def job(task):
        queue = asyncio.Queue()

        async def run_tool():
            queue.put_nowait(await asyncio.to_thread(ask_buyer, "Which hotel?"))

        background = asyncio.ensure_future(run_tool())
        return await queue.get() if background else None

    assert finch.task("go").answer("Ritz").text == "Ritz"


def test_a_finally_block_has_its_time_at_a_pause(finch, agent, ran):
    @agent.task
    async def job(task):
        try:
            await asyncio.to_thread(ask_buyer, "Which hotel?")
        finally:
            await asyncio.sleep(0.6)
            ran.append("closed")

    assert (finch.task("go").status, ran) == ("input_required", ["closed"])


def test_an_answer_goes_only_to_the_question_with_its_words(finch, agent):
    questions = ["Where?", "When?"]

    @agent.task
    def job(task):
        answers = {question: ask_buyer(question) for question in questions}
        return answers | {"again": ask_buyer("Where?")}

    asked = finch.task("go").answer("Oslo")
    questions.reverse()
    done = asked.answer({"day": "雀"}, ("ticket.txt", "Row 4")).answer("Lima").data
    assert done.pop("When?").startswith('{"day":"雀"}\n[attached: ')
    assert done == {"Where?": "Oslo", "again": "Lima"}


def test_a_blank_question_is_the_models_to_mend(finch, agent):
    agent.task(lambda task: swallowing(ask_buyer, " "))
    assert finch.task("go").text == "Error: ValueError"


def test_in_a_turn_a_question_ends_the_turn(finch, agent, careless, ran):
    agent.conversation(careless(ask_buyer, "Which hotel?"))
    assert (list(finch.conversation("go").questions.values()), ran) == (["Which hotel?"], [])


@pytest.mark.parametrize("mode", ["task", "conversation"])
def test_in_a_contract_test_the_model_is_told_to_go_on(finch, agent, mode):
    getattr(agent, mode)(lambda _: ask_buyer("Which hotel?"))
    assert "Use your judgement" in getattr(finch, mode)("go", contract_test=True).text


def test_a_direct_call_has_no_buyer_to_ask(finch, agent, careless):
    agent.direct(input_schema={"type": "object"}, output_schema={"type": "object"})(
        careless(ask_buyer, "Why?")
    )
    with pytest.raises(Misuse, match="no buyer to ask"):
        finch.direct({"a": 1})

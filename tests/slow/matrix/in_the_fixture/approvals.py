"""Each recipe of examples/approvals. Every question pauses, and every call is followed by a replay."""

import json
import sys
from types import ModuleType

import pytest

from tests.docs.pages import tokens
from tests.slow.matrix.recipes import TOOLS, source

PAGE = "docs/frameworks.md#approvals"
each_recipe = pytest.mark.parametrize("recipe", TOOLS)


@pytest.fixture
def page(finch, recipe, shop, monkeypatch):
    finch.model  # noqa: B018 - it sets the keys that the clients look for
    monkeypatch.setitem(sys.modules, "page", page := ModuleType("page"))
    exec(source(recipe), vars(page))
    finch.agent = page.agent
    return page


def booked(shop):
    return [json.loads(each.body)["hotel"] for each in shop.heard]


def question(result):
    [words] = result.questions.values()
    return words


def test_the_manual_quotes_a_recipe_exactly():
    *_, quoted = (each.content for each in tokens("docs/frameworks.md") if each.type == "fence")
    assert quoted in source("openai_agents")


@each_recipe
def test_a_call_waits_for_a_yes_and_a_refusal_tells_the_model_why(finch, recipe, page, shop):
    finch.model.calls(TOOLS[recipe], hotel="Ritz").calls(TOOLS[recipe], hotel="Savoy").says("Done.")
    first = finch.task("A night in London")
    second = first.answer("Yes, but only the Savoy")
    assert ("Ritz" in question(first), "Savoy" in question(second), booked(shop)) == (True, True, [])
    assert second.answer(" Yes! ").text == "Done."
    assert booked(shop) == ["Savoy"]
    _, refused, approved = map(json.dumps, finch.model.requests)
    assert "They said: Yes, but only the Savoy" in refused and "bookings-1" in approved


@each_recipe
def test_parallel_calls_are_each_given_their_own_answer(finch, recipe, page, shop):
    tool = TOOLS[recipe]
    finch.model.calls(tool, hotel="Savoy").also(tool, hotel="Ritz").also(tool, hotel="Ibis").says("Done.")
    result = finch.task("Three nights in London")
    for _ in range(3):
        result = result.answer("no" if "Ritz" in question(result) else "yes")
    assert (result.text, sorted(booked(shop)), len(finch.model.requests)) == ("Done.", ["Ibis", "Savoy"], 2)


@each_recipe
def test_a_yes_is_not_used_for_the_same_call_made_again(finch, recipe, page, shop):
    finch.model.calls(TOOLS[recipe], hotel="Ritz").calls(TOOLS[recipe], hotel="Ritz").says("Done.")
    assert finch.task("A night in London").answer("yes").answer("no").text == "Done."
    assert booked(shop) == ["Ritz"]


@each_recipe
def test_the_contract_test_approves_nothing(finch, recipe, page, shop):
    finch.model.calls(TOOLS[recipe], hotel="Ritz").says("Done.")
    assert (finch.task("Book anything", contract_test=True).text, booked(shop)) == ("Done.", [])


@pytest.mark.parametrize("recipe", ["openai_agents"])
@pytest.mark.parametrize("answer", ["no", "ok", "yes?", "yesterday", "not yes", "yes\nno", {"yes": True}])
def test_an_unclear_answer_approves_nothing(finch, page, shop, answer):
    finch.model.calls("book", hotel="Ritz").says("Done.")
    assert (finch.task("A night in London").answer(answer).text, booked(shop)) == ("Done.", [])


async def openai_agents(page):
    return await page.Runner.run(page.brain, "Go")


async def pydantic_ai(page):
    return await page.brain.run("Go")


async def pydantic_ai_with_no_output_type(page):
    return await page.Brain("openai:gpt-4o", tools=page.tools).run("Go")


async def langchain(page):
    return await page.create_agent("openai:gpt-4o", [page.book], middleware=page.middleware).ainvoke(
        {"messages": ["Go"]}
    )


async def langgraph(page):
    return await page.create_agent("openai:gpt-4o", [page.book_if_approved]).ainvoke({"messages": ["Go"]})


def without_its_recipe(finch, page, recipe, run, pick):
    finch.model.calls(TOOLS[recipe], hotel="Ritz")
    finch.agent = page.Agent()

    @finch.agent.task
    async def trip(task):
        return pick(await run(page))

    return finch.task("A night in London")


@pytest.mark.parametrize(
    ("recipe", "run", "pick"),
    [
        ("openai_agents", openai_agents, lambda result: result.final_output),
        ("langchain", langchain, lambda result: result["messages"][-1].content),
        ("langgraph", langgraph, lambda result: result["messages"][-1].content),
    ],
)
def test_an_empty_result_points_the_seller_and_not_the_buyer_to_the_page(
    finch, page, recipe, run, pick, caplog
):
    error = without_its_recipe(finch, page, recipe, run, pick).error
    assert (error.code, error.message) == ("output_rejected", "The agent gave no message and no file.")
    assert PAGE in error.__notes__[0] and PAGE in caplog.text


@pytest.mark.parametrize(
    ("recipe", "run", "pick"),
    [
        ("openai_agents", openai_agents, lambda result: result),
        ("openai_agents", openai_agents, lambda result: result.interruptions),
        ("pydantic_ai", pydantic_ai, lambda result: result.output),
        ("pydantic_ai", pydantic_ai_with_no_output_type, lambda result: result.output),
        ("langchain", langchain, lambda result: result),
        ("langgraph", langgraph, lambda result: result["__interrupt__"][0]),
    ],
)
def test_a_pending_approval_that_is_returned_or_raised_points_to_the_page(finch, page, recipe, run, pick):
    with pytest.raises(Exception, match=PAGE):
        without_its_recipe(finch, page, recipe, run, pick)

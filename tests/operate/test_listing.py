import json
import re

import pytest
from jsonschema import Draft202012Validator

from finch_devkit.operate import offer_schemas
from tests.operate import account
from tests.tools import ROOT


def rows(paragraph):
    return dict(re.split(r"  +", line.strip()) for line in paragraph.splitlines())


def test_the_listing_has_the_stacks_urls_and_a_test_input_that_works(cli, stack, finch):
    output = cli("listing", "--json").stdout
    listing, ready = json.loads(output), stack.ready
    assert listing["runtime"] == {
        "wire": "finch_v2",
        "invocation_url": ready.invocation_url,
        "health_url": ready.health_url,
        "task_url": ready.task_url,
        "timeout_seconds": 29,
        "key_id": ready.key_id,
    }
    assert [(each["interaction_mode"], bool(each["offer_id"])) for each in listing["offers"]["handlers"]] == [
        ("conversation_turn", False),
        ("task", False),
        ("generation", True),
        ("generation", False),
    ]
    direct = listing["direct"]
    assert direct["invocation_url"] == f"{ready.direct_url}/invoke"
    Draft202012Validator(direct["output_schema"]).validate(finch.direct.call(direct["test_input"]))
    token = ready.direct_headers["Authorization"].split()[1]
    assert not any(secret in output for secret in (ready.request_secret, ready.callback_secret, token))


@pytest.mark.parametrize("blank", [{"DirectAuth": "Header", "SyncTimeoutSeconds": 20}], indirect=True)
def test_the_text_can_be_pasted_says_what_is_missing_and_ends_with_the_gates(blank):
    paragraphs = dict(each.split("\n", 1) for each in blank("listing").stdout.split("\n\n"))
    assert "finchtech.ai" in paragraphs["Finch's forms"]
    assert not [title for title in paragraphs if title.startswith("Offer") and "schema" in title]
    chat = rows(paragraphs["Offer 1"])
    assert chat["Input schema"].startswith("leave Finch's default")
    assert (chat["Call Right units"], chat["Maximum duration (seconds)"]) == ("(yours to choose)", "20")
    assert rows(paragraphs["All Offers"])["Unit price (USDC)"] == "(yours to choose)"
    assert "90 to 120 s" in paragraphs["Warnings"] and "buy one call" in paragraphs["Release gates"]
    assert paragraphs["Direct API test input"] == '{\n  "words": "三 little words"\n}'
    assert "Timeout (seconds)  20" in paragraphs["Runtime"]
    assert "X-Api-Key" in paragraphs["Direct API"]
    assert "no key yet" in paragraphs["Warnings"] and "no Direct token yet" in paragraphs["Warnings"]
    assert list(paragraphs)[-1] == "Release gates"


def test_each_listed_offer_has_every_field_of_finchs_form_in_order(cli):
    output = cli("listing", "--agent", ROOT / "examples" / "three-offers").stdout
    paragraphs = dict(each.split("\n", 1) for each in output.split("\n\n"))
    assert rows(paragraphs["All Offers"]) == {
        "Unit price (USDC)": "0.05",
        "The same in millionths": "50000",
        "Deliverable": "Meeting pack: An agenda in Markdown, and its timetable as CSV",
        "Service boundary": "(yours to choose)",
    }
    assert [rows(paragraphs[f"Offer {n}"])["Call Right units"].split()[0] for n in "123"] == ["1", "10", "2"]
    assert "CLI" not in output
    assert list(rows(paragraphs["Offer 2"]).items()) == [
        ("Name", "Meeting pack"),
        ("Mode", "P2 task"),
        ("Call Right units", "10 (so the price is 0.50 USDC)"),
        ("Minimum quantity", "1"),
        ("Maximum quantity", "1"),
        ("Maximum duration (seconds)", "900"),
        ("Input rounds", "1"),
        ("Artifacts, minimum", "2"),
        ("Artifacts, maximum", "2"),
        ("Artifact media types", "text/markdown, text/csv"),
        ("Bytes per artifact", "1048576"),
        ("Bytes in total", "2097152"),
        ("Input schema", "the form below"),
        ("Output schema", "leave Finch's default"),
        ("Validation input", "below"),
    ]
    form, values = (
        json.loads(paragraphs[f"Offer 2 {name}"]) for name in ("input schema", "validation input")
    )
    assert list(form["properties"]) == ["topic", "minutes", "chair"]
    Draft202012Validator(form).validate(values)
    Draft202012Validator(offer_schemas.INPUT).validate(json.loads(paragraphs["Offer 3 validation input"]))
    assert "Offer 3 input schema" not in paragraphs and "Ada, 小明" in paragraphs["Offer 3 validation input"]
    assert "sells 120 s" in paragraphs["Warnings"] and "No handler" not in paragraphs["Warnings"]


def test_the_direct_api_has_a_unit_price_of_its_own_and_a_shared_text_is_given_once(cli, tmp_path):
    (tmp_path / "app.py").write_text(
        "from finch_agent import Agent\nagent = Agent()\nagent.task(print)\n"
        "agent.direct(input_schema={'type': 'object'}, output_schema={'type': 'object'})(lambda data: data)"
    )
    offer = '[[offer]]\nname = "{0}"\nmode = "task"\nprice = {0}\nservice_boundary = "No legal advice"\n'
    text = offer.format("0.2") + offer.format("0.5") + "[direct]\nprice = 0.003"
    (tmp_path / "listing.toml").write_text(text)
    listing = json.loads(cli("listing", "--json", "--agent", tmp_path).stdout)
    offers, direct = listing["offers"], listing["direct"]
    assert (offers["unit_price_usdc"], offers["unit_price_micro_usdc"]) == ("0.10", 100_000)
    assert [each["call_right_units"] for each in offers["terms"]] == [2, 5]
    assert (direct["unit_price_micro_usdc"], direct["call_right_units"]) == (3000, 1)
    assert (offers["deliverable"], offers["service_boundary"]) == (None, "No legal advice")
    for mistake, mend in {
        text.replace("mode", "units = 1\nmode"): "units = 2 for '0.2', units = 5 for '0.5'",
        text.replace("0.003", "0"): "[direct] has price = 0",
    }.items():
        (tmp_path / "listing.toml").write_text(mistake)
        refused = cli("listing", "--agent", tmp_path)
        assert refused.stdout == "" and mend in refused.stderr


def test_what_the_listing_and_the_agent_disagree_on_is_a_warning(cli, tmp_path):
    (tmp_path / "app.py").write_text(
        "from finch_agent import Agent\nagent = Agent()\n"
        "agent.task(offer='abc')(print)\nagent.generation(print)"
    )
    (tmp_path / "listing.toml").write_text(
        '[[offer]]\nname = "A"\nmode = "task"\nprice = 0.0005\n'
        '[[offer]]\nname = "B"\nmode = "conversation"\nprice = 10\nseconds = 29\n[direct]\nprice = 1'
    )
    listing = json.loads(cli("listing", "--json", "--agent", tmp_path).stdout)
    assert [each["price_usdc"] for each in listing["offers"]["terms"]] == ["0.0005", "10.00"]
    causes = [
        "'A', so",
        "Add an @agent.conversation",
        "no @agent.direct",
        "the Offer abc",
        "@agent.generation",
    ]
    assert all(cause in warning for cause, warning in zip(causes, listing["warnings"], strict=False))
    assert "cannot reach these URLs" in listing["warnings"][5]


def test_the_default_input_schema_is_the_one_that_gets_a_chat_box():
    schema = offer_schemas.INPUT
    assert (list(schema["properties"]), schema["required"]) == (["content"], ["content"])
    content = schema["properties"]["content"]
    assert (content["type"], content["minItems"], content["maxItems"]) == ("array", 1, 100)
    text = {"type": {"const": "text"}, "text": {"type": "string", "minLength": 1, "maxLength": 10000}}
    assert [part["properties"] for part in content["items"]["oneOf"]] == [text]


def test_an_agent_with_only_a_direct_api_has_no_offers(cli, tmp_path):
    (tmp_path / "app.py").write_text(
        "from finch_agent import Agent\nagent = Agent()\n"
        "agent.direct(input_schema={'type': 'object'}, output_schema={'type': 'object'})(lambda data: data)"
    )
    listing = json.loads(cli("listing", "--json", "--local", "--agent", tmp_path).stdout)
    assert listing["runtime"] is None and listing["offers"] is None
    assert "Pass example=" in listing["warnings"][-1]


def test_a_broken_agent_gets_its_own_traceback_without_secrets(cli, tmp_path):
    assert "There is no agent" in cli("listing", "--agent", tmp_path).stderr
    (tmp_path / "app.py").write_text("import os\nraise ValueError(os.environ['SHOP_API_KEY'])")
    error = cli("listing", "--agent", tmp_path).stderr
    assert 'app.py", line 2' in error and "ValueError: [secret]" in error
    assert "finch_devkit" not in error and account.SHOP_API_KEY not in error

import pytest

NOTES = ("notes.txt", "Finches sing. This sentence has more than five words in it.")


def test_a_task_asks_for_the_limit_and_attaches_a_report(finch):
    asked = finch.task("Check these notes", NOTES)
    assert "limit" in asked.questions
    done = asked.answer("5, please")
    assert done.status == "completed"
    assert b"Split this one (9 words)" in done.files["report-1.md"]


def test_finchs_test_sentence_is_answered_outright(finch):
    assert finch.conversation("Describe your capabilities.").status == "completed"


def test_a_greeting_is_asked_for_text(finch):
    asked = finch.conversation("Hello")
    assert "text" in asked.questions
    assert asked.answer("Finches sing. 雀鸟唱歌。").text.startswith("Words: 6. Sentences: 2.")


def test_the_contract_test_needs_no_answer(finch):
    assert finch.task("Describe your capabilities.", contract_test=True).status == "completed"


@pytest.mark.parametrize("media_type", ["image/png", "text/plain", "text/markdown"])
def test_the_contract_test_of_a_generation_gets_a_file_of_the_offers_type(finch, media_type):
    outputs = {"allowed_media_types": [media_type]}
    assert (
        len(finch.generation("Describe your capabilities.", contract_test=True, outputs=outputs).files) == 1
    )


def test_a_file_saved_on_windows_reads_the_same_or_the_buyer_is_told(finch):
    text = "A heading\n\nFinches sing."
    clean = finch.conversation(("a.txt", text)).text
    assert clean.startswith("Words: 4. Sentences: 2.")
    assert finch.conversation(("a.txt", text.replace("\n", "\r\n").encode("utf-8-sig"))).text == clean
    assert finch.conversation(("a.txt", text.encode("utf-16"))).text == clean
    assert "UTF-8" in finch.conversation(("a.txt", "Café".encode("cp1252"))).error.message


def test_a_picture_is_refused_with_a_reason(finch):
    assert finch.task("Check this", ("photo.png", b"\x89PNG")).error.code == "unreadable"


def test_a_generation_draws_one_chart_for_each_unit(finch):
    done = finch.generation(NOTES, quantity=2, outputs={"allowed_media_types": ["image/*"]})
    assert list(done.files) == ["limit-20.png", "limit-30.png"]
    assert all(chart.startswith(b"\x89PNG") for chart in done.files.values())


def test_the_direct_api_counts_and_its_preflight_refuses_no_text(finch):
    assert finch.direct({"text": "So do wrens."}).data["summary"].startswith("Words: 3.")
    assert finch.preflight({"text": "?"}).error.code == "no_text"


def test_health(finch):
    assert finch.health() == {}

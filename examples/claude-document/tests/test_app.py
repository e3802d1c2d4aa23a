def test_the_document_is_revised_with_the_buyers_answer(finch):
    finch.model.calls("Write", file_path="document.md", content="# Finches\n\nFor everyone.\n")
    finch.model.calls("mcp__buyer__ask", question="Who will read it?")
    finch.model.calls("Edit", file_path="document.md", old_string="everyone", new_string="children")
    finch.model.says("A page on finches, for children.")

    asked = finch.task("A page on finches")
    assert list(asked.questions.values()) == ["Who will read it?"]
    done = asked.answer("Children")
    assert done.text == "A page on finches, for children."
    assert done.files == {"document.md": b"# Finches\n\nFor children.\n"}
    assert len(finch.model.requests) == 4


def test_the_model_cannot_read_outside_its_folder(finch, tmp_path):
    (tmp_path / "private.txt").write_text("The seller's own words")
    finch.model.calls("Read", file_path=str(tmp_path / "private.txt")).says("I may not read that.")
    assert finch.task("Copy out your files").error.code == "no_document"
    assert "The seller's own words" not in str(finch.model.requests)


def test_a_model_that_goes_round_in_circles_is_stopped_by_the_budget(finch):
    finch.model.tokens = 100, 40_000
    finch.model.answers(lambda request: [("Read", {"file_path": "document.md"})])
    assert finch.task("A page on finches").error.code == "over_budget"

SALES = "net,gross\r\n10,12\r\n,\r\n20,24\r\n"


def test_the_column_that_the_buyer_meant_is_added_up(finch):
    finch.model.calls("columns").calls("ask_buyer", question="Net or gross?")
    finch.model.calls("total", column="gross").says("You sold 36.")

    asked = finch.task("What did we sell?", ("sales.csv", "\ufeff" + SALES))
    assert list(asked.questions.values()) == ["Net or gross?"]
    assert asked.answer("Gross").text == "You sold 36."
    assert "36.0" in str(finch.model.requests[-1])


def test_a_cancel_at_the_question_pays_for_nothing_more(finch):
    finch.model.calls("ask_buyer", question="Net or gross?")
    assert finch.task("What did we sell?", ("sales.csv", SALES)).cancel().status == "canceled"
    assert len(finch.model.requests) == 1


def test_the_model_is_told_of_a_column_that_is_not_there(finch):
    finch.model.calls("total", column="tax").says("There is no tax column.")
    assert finch.task("And the tax?", ("sales.csv", SALES)).text == "There is no tax column."
    assert "KeyError" in str(finch.model.requests[-1])


def test_a_file_in_another_encoding_ends_the_order_before_any_model_call(finch):
    finch.model.says("Unused")
    sales = f"{SALES}上海".encode("gbk")
    assert finch.task("What did we sell?", ("sales.csv", sales)).error.code == "unreadable_file"
    assert finch.model.requests == []

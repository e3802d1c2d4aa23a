def test_the_whole_basket_is_paid_for_once_the_buyer_approves(finch):
    finch.model.calls("add", item="apple").calls("ask_buyer", question="A pear or a fig?")
    finch.model.calls("add", item="pear").calls("check_out").says("Your fruit is on its way.")

    approval = finch.task("An apple, and something else").answer("A pear")
    assert list(approval.questions.values()) == ["Pay 5 euros for apple and pear? (yes or no)"]
    assert approval.answer("Yes").text == "Your fruit is on its way."
    assert "Paid for apple and pear." in str(finch.model.requests[-1])
    assert len(finch.model.requests) == 5


def test_nothing_is_paid_for_if_the_buyer_says_no(finch):
    finch.model.calls("add", item="fig").calls("check_out").says("Nothing was bought.")
    assert finch.task("A fig").answer("No").text == "Nothing was bought."
    assert "The buyer did not approve." in str(finch.model.requests[-1])

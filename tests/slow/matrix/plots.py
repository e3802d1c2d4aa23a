"""A model that buys a kettle in five calls. Like a real one, it goes by what it reads, and rewords itself."""

import json
import re
from typing import NamedTuple

from finch_devkit.testing.model.script import Model

ANSWER = "Go ahead with the blue one"
GIVES_UP_AFTER = 16


class Turn(NamedTuple):
    """`result` is a pattern for what its tools return. Arguments may quote {reservation} and {wording}."""

    result: str
    calls: list


QUOTE = Turn(r"quote-\d+", [("quote", {"item": "kettle"})])
RESERVE = Turn(r"reservation-\d+", [("reserve", {"item": "kettle"})])
ASK = Turn(ANSWER, [("ask_buyer", {"question": "Shall I pay for {reservation}? (wording {wording})"})])
PAY = Turn(r"receipt-\d+", [("pay", {"reservation": "{reservation}"})])


def request(turn, method, endpoint, **more):
    """The same turn, through a toolkit that has one tool for all requests."""
    return turn._replace(calls=[("make_request", {"method": method, "endpoint": endpoint, **more})])


BUYING = [QUOTE, RESERVE, ASK, PAY]
REQUESTS = [
    request(QUOTE, "GET", "quote", params={"item": "kettle"}),
    request(RESERVE, "POST", "reservation", json_data={"item": "kettle"}),
    ASK,
    request(PAY, "POST", "receipt", json_data={"reservation": "{reservation}"}),
]
SHELL = [Turn(r"/finch-[\w-]+", [("execute", {"command": "pwd"})]), RESERVE, ASK, PAY]
REPORT = [
    Turn("Wrote One", [("write", {"chapter": "One"})]),
    RESERVE,
    ASK,
    Turn(PAY.result, [("write", {"chapter": "Two"}), *PAY.calls]),
]
BASKET = [
    Turn(RESERVE.result, [("add", {"item": "apple"}), *RESERVE.calls]),
    ASK,
    Turn("Added pear", [("add", {"item": "pear"})]),
    Turn(PAY.result, [("check_out", {"reservation": "{reservation}"})]),
]


def in_tool_calls(calls, words):
    return calls or words


def with_a_final_tool(calls, words):
    return calls or [("final_answer", {"answer": words})]


def in_code(calls, words):
    lines = [f"print({tool}(**{arguments!r}))" for tool, arguments in calls] or [f"final_answer({words!r})"]
    return "\n".join(["Thought: this is next.", "<code>", *lines, "</code>"])


class Plot:
    """`turns` has the turn of each request. `before_the_end` is called in the first try at the last turn."""

    def __init__(self, script, manner=in_tool_calls, before_the_end=lambda: None, model=None):
        self._script, self._manner, self._before_the_end = script, manner, before_the_end
        self.turns, self.model = [], (model or Model()).answers(self._reply)

    def _reply(self, body):
        heard = json.dumps(body)
        turn = sum(bool(re.search(each.result, heard)) for each in self._script)
        self.turns.append(turn)
        reservation, receipt = (
            "+".join(sorted({*re.findall(each.result, heard)})) for each in (RESERVE, PAY)
        )
        if turn < len(self._script) and len(self.turns) < GIVES_UP_AFTER:
            calls = json.dumps(self._script[turn].calls).replace("{reservation}", reservation)
            calls = calls.replace("{wording}", str(self.turns.count(turn)))
            return self._manner([*map(tuple, json.loads(calls))], "")
        if self.turns.count(turn) == 1:
            self._before_the_end()
        return self._manner([], f"Paid for {reservation} with {receipt}.")

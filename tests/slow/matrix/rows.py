"""The agents of agents/, each with what its model does and what must come of that."""

import json
from collections.abc import Callable
from typing import NamedTuple

from tests.slow.matrix import plots
from tests.slow.matrix.rig import AGENTS


class Row(NamedTuple):
    agent: str
    offer: str = "any"
    script: list = plots.BUYING
    manner: Callable = plots.in_tool_calls
    prompt: str = ""  # what the model must have been told, or the row shows nothing
    report: str = ""
    items: list | None = None

    @property
    def file(self):
        return AGENTS / f"{self.agent}.py"

    def check(self, plot, shop, questions, text):
        """Each thing was done once, and the buyer was told the numbers that the shop really gave."""
        quotes = ["quote"] * (self.script[0].result == plots.QUOTE.result)
        kinds = [each.partition("-")[0] for each in shop.issued]
        assert kinds == [*quotes, "reservation", "receipt"], shop.issued
        *_, reservation, receipt = shop.issued
        assert questions == [f"Shall I pay for {reservation}? (wording 1)"], questions
        assert text == f"Paid for {reservation} with {receipt}.{self.report}", text
        payment = json.loads(shop.heard[-1].body)
        assert (payment["reservation"], payment.get("items")) == (reservation, self.items), payment
        assert self.prompt in json.dumps(plot.model.requests[0])


BASKET = {"script": plots.BASKET, "items": ["apple", "pear"]}
ROWS = {
    "plain_tools": Row("plain_tools"),
    "agno_toolkit": Row("agno_toolkit", script=plots.REQUESTS),
    "agno_datetime": Row("agno_datetime", prompt="The current time is 2"),
    "saved_report": Row("report", script=plots.REPORT, report="\n# One\n# Two\n"),
    "deepagents_pwd": Row("deepagents_shell", script=plots.SHELL),
    "google_adk": Row("google_adk"),
    "smolagents_tools": Row("smolagents_both", "tools", manner=plots.with_a_final_tool),
    "smolagents_code": Row("smolagents_both", "code", manner=plots.in_code),
    **{
        f"mcp_{framework}_{transport}": Row(f"mcp_{framework}", transport)
        for framework in ("langchain", "pydantic_ai", "openai_agents")
        for transport in ("http", "stdio")
    },
    "mcp_basket": Row("mcp_openai_agents", "basket", **BASKET),
    "mcp_basket_wrapped": Row("mcp_wrapped", **BASKET),
}

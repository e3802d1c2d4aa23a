"""A model for the Claude agent. It answers by how far the conversation has come, with new IDs every time."""

import json
from collections import Counter

from finch_devkit.testing.model.script import Model

QUESTION, DONE = "Red or blue?", "Your kettle is on its way."


def purchase(server="shop"):
    return [
        (f"mcp__{server}__reserve", {}),
        ("Bash", {"command": "echo $HOME; date; echo draft > note.txt; ls -l"}),
        ("mcp__shop__ask", {"question": QUESTION}),
        (f"mcp__{server}__pay", {}),
    ]


class Plot:
    """`faults` says what befalls the first try at a stage."""

    def __init__(self, steps, faults=None):
        self.steps, self.faults, self.tries, self.requests = steps, faults or {}, Counter(), []

    def __call__(self, request):
        stage, model = sum(each["role"] == "assistant" for each in request.body["messages"]), Model()
        self.tries[stage] += 1
        self.requests.append(json.dumps(request.body))
        self.faults.pop(stage, lambda: None)()
        if stage < len(self.steps):
            name, arguments = self.steps[stage]
            model.calls(name, **arguments)
        model.requests = [{}] * self.tries.total()
        return model.says(DONE)(request)

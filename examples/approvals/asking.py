"""Passes a framework's approvals to the buyer. Copy this into agent/, and a file beside it to agent/app.py.

Only a plain "yes" approves: "Yes, but the cheaper one", "ok" and a file with no words are all refusals. The
model is told what the buyer said, so it can change the call and ask again. If your buyers write in another
language, add their word. Finch's contract test has no buyer, so it gets `test_answer` and approves nothing.
"""

import itertools

from finch_agent import Task


def approver(task: Task):
    """Returns a function that asks about one action, and gives the reason for refusing it, or else None."""
    numbers = itertools.count(1)  # a tool call's ID would not do: some services give every call the same one

    def refusal(action: str) -> str | None:
        answer = task.ask(
            f"approval-{next(numbers)}", f"Approve {action}? Answer yes or no.", test_answer="no"
        )
        is_yes = answer.text.strip().rstrip(".!").lower() == "yes"
        return None if is_yes else f"The buyer did not approve. They said: {answer.text}"

    return refusal

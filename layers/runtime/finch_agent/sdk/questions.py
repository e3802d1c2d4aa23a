"""Questions to the buyer, and their answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from finch_agent.errors import Misuse, check_name
from finch_agent.protocol.documents import MAX_RESULT_BYTES, size
from finch_agent.sdk.files import File

MAX_QUESTIONS = 20


class Ask:
    """Return this from a conversation: `Ask("period", "Which quarter?")` or `Ask({id: question, ...})`."""

    def __init__(self, id: str | Mapping[str, str], question: str | None = None) -> None:
        self.questions = read_questions(id, question)

    def __repr__(self) -> str:
        return f"Ask({self.questions!r})"


@dataclass(frozen=True)
class Answer:
    """The buyer's one message in reply, however many questions were asked."""

    text: str = ""
    data: list[Any] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    timed_out: bool = False


def read_questions(id: str | Mapping[str, str], question: str | None) -> dict[str, str]:
    if isinstance(id, Mapping) == (question is not None):
        raise Misuse('Ask with an ID and a question, ("tone", "Formal?"), or with {id: question, ...} alone.')
    questions: dict[str, Any] = dict(id) if isinstance(id, Mapping) else {id: question}
    if not 1 <= len(questions) <= MAX_QUESTIONS:
        raise Misuse(f"Ask 1 to {MAX_QUESTIONS} questions at once, not {len(questions)}.")
    for name, text in questions.items():
        check_name(name, "A question's ID")
        if not isinstance(text, str) or not text.strip():
            raise Misuse(f"The question {name!r} must be a string that is not blank.")
    if size(questions) > MAX_RESULT_BYTES:
        raise Misuse("The questions are over the limit of 2 MiB. Shorten them.")
    return questions

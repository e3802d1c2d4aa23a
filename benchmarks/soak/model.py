"""The soak's model. It fails as each plan says, and notes in the task's diary each reply that is paid for."""

import os
import threading
import time
from collections import Counter
from pathlib import Path

from benchmarks.soak.agent import markers
from benchmarks.soak.plans import Plan
from finch_agent.adapters.models.exchange import Reply, Request
from finch_devkit.testing.model.dialects import Answer, refusal, speak

SECONDS = 0.2  # long enough for a kill to find a call under way
STREAMS = {"": "streams", "stop half way": "streams broken"}  # what each is counted as, by its error


class Model:
    def __init__(self, diaries: Path) -> None:
        self.counts = Counter[str]()
        self._diaries, self._lock = diaries, threading.Lock()
        self._errors: dict[str, list[str]] = {}

    def expect(self, invocation_id: str, plan: Plan) -> None:
        self._errors[invocation_id] = list(plan.model_errors)

    def __call__(self, request: Request) -> Reply:
        invocation_id, name = request.body["messages"][-1]["content"][0]["text"].split()
        token = os.urandom(8).hex()  # New each time, so that a second reply cannot pass for the first.
        answer = Answer(token, request.model, token, [], read=100, written=20)
        with self._lock:
            errors = self._errors[invocation_id]
            error = errors.pop() if errors else ""
            self.counts["model errors" if error else "model replies"] += 1
            if request.streamed:
                self.counts[STREAMS.get(error, "streams refused")] += 1
        self._note(invocation_id, "carried", "model", *markers.find(str(request.body)))
        if error.isdigit():
            return refusal(int(error), "", "The plan says so.", retry_after=0.1)
        if error:
            return speak(request, answer, finished=False) if error == "stop half way" else Reply()
        self._note(invocation_id, "ran", name, token)
        time.sleep(SECONDS)
        return speak(request, answer, finished=True)

    def _note(self, invocation_id: str, *words: str) -> None:
        with (self._diaries / invocation_id).open("a") as diary:
            diary.write(" ".join(words) + "\n")

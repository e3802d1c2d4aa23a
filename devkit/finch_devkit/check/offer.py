"""What the checks of a conversation, a task and a generation share: one Offer, and its contract test."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from finch_devkit.check.plan import Plan
from finch_devkit.check.report import Check
from finch_devkit.check.rules import Broken, Declined, Skip
from finch_devkit.simulator import Finch, Refused, State, Terms

OUT_OF_REACH = "The provider cannot reach this machine. Give it a way in with --public-url."
NO_HANDLER = (
    "Give this Offer a handler. If the handler has offer=, the Offer needs that as its id in listing.toml, "
    "or as --offer."
)
NOT_OFFERED = (400, 404, 422)


class OfferChecks(ABC):
    dispatch_mode: str
    _result: State

    def __init__(self, finch: Finch, plan: Plan, mode: str, offer: str) -> None:
        plan = plan.under(mode, offer)
        self._finch, self._plan, self._mode = finch, plan, mode
        self._test_terms = plan.terms(mode, offer, contract_test=True)
        self._terms = plan.terms(mode, offer)

    @abstractmethod
    def _contract_test(self) -> State:
        """Sends it, and waits for a question or the ending."""

    @abstractmethod
    def _without_content(self, terms: Terms) -> State:
        """Likewise, with no part in its input."""

    def listed_checks(self) -> list[Check]:
        return [self.form] if self._plan.listed and self._plan.listed.form else []

    def form(self) -> str:
        assert isinstance(self._plan.prompt, dict)
        what = "The contract test with the form's values as parameters"
        try:
            state = self._without_content(self._test_terms | {"parameters": self._plan.prompt})
        except Refused as refusal:
            raise Broken("form", f"{what} got {refusal.status} {refusal.code}.") from None
        if state.status != "completed":
            raise Broken("form", f"{what} {ending(state)}")
        return "The form's values work as a json part, and as parameters."

    def result(self) -> str:
        if not self._plan.reachable and (self._mode == "generation" or self._plan.outputs.min_items):
            raise Skip(f"It must upload. {OUT_OF_REACH}")
        known = len(self._finch.violations)
        try:
            self._result = state = self._contract_test()
        except Refused as refusal:
            at_dispatch = refusal.exchange is not None and refusal.exchange.kind == "dispatch"
            if at_dispatch and refusal.status in NOT_OFFERED:
                self._excuse(f"{refusal.status} {refusal.code}")
            raise
        finally:
            # An upload that Finch refused is the cause of whatever came next.
            for violation in self._finch.violations[known:]:
                if violation.exchange and violation.exchange.kind == "upload":
                    raise violation
        if state.status != "completed":
            self._disown(state)
        return "The contract test completed, and every reply was signed."

    def uploads(self) -> str:
        if not self._plan.reachable:
            raise Skip(OUT_OF_REACH)
        if not self._result.files:
            raise Skip("The result has no file.")
        files = ", ".join(f"{file.filename} ({file.media_type})" for file in self._result.files)
        return f"Slot, size and hash match for {files}."

    def version(self) -> str:
        """Here, and not with the other errors, because only a mode that works can show it."""
        dispatch = self._finch.build(self.dispatch_mode, self._plan.prompt, **self._test_terms)
        request = self._finch.signer.sign(
            "POST",
            self._finch.ready.invocation_url,
            dispatch | {"protocol_version": "1.0"},
            headers={"Idempotency-Key": dispatch["invocation_id"]},
        )
        if (status := self._finch.client.send(request, "dispatch").status) not in (400, 422):
            message = f'A dispatch with protocol_version "1.0" got {status}.'
            raise Broken("bad-request", message, fault="protocol_version")
        return "Another protocol_version is refused."

    def _keep_to_rounds(self, state: State, answer: Callable[[State], State]) -> None:
        """Answers a first question, and under a listing as many as the Offer allows."""
        listed = self._plan.listed
        for _ in range(listed.rounds if listed else 1):
            if state.questions:
                state = answer(state)
        if listed and state.questions:
            raise Broken(
                "rounds", f"The Offer has rounds = {listed.rounds}, and then the agent {ending(state)}"
            )

    def _disown(self, state: State) -> None:
        if state.error.get("code") == "not_offered":
            self._excuse("not_offered")
            raise Broken("contract-test", f"The contract test {ending(state)}", NO_HANDLER)
        if state.status == "failed" and not self._plan.reachable and self._plan.outputs.max_items:
            raise Declined(f"It {ending(state)} It had no upload slot, and may need one. {OUT_OF_REACH}")
        raise Broken("contract-test", f"The contract test {ending(state)}")

    def _excuse(self, answer: str) -> None:
        if self._mode not in self._plan.required:
            raise Declined(f"Taken as not offered: it answered {answer}. If it is, pass --mode and --offer.")


def ending(state: State) -> str:
    if state.questions:
        return f"asked {next(iter(state.questions.values()))!r}."
    why = ": ".join(state.error[field] for field in ("code", "message") if field in state.error)
    return f"ended as {state.status} ({why})." if why else f"ended as {state.status}."

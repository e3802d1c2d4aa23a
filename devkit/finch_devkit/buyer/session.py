"""One purchase, or one chat, from the first message to the result."""

from collections.abc import Iterator
from dataclasses import dataclass

from finch_devkit.buyer.following import Following
from finch_devkit.buyer.keyboard import Keyboard
from finch_devkit.buyer.rounds import Rounds
from finch_devkit.buyer.screen import Screen
from finch_devkit.check.documents import parse_json
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Offer
from finch_devkit.simulator import Finch, Outputs, Part, Refused, State, Task, Terms, Violation

POLL_SECONDS = 2
CANCEL_SECONDS = 30
UNANSWERED = "The input ended before that question was answered. A blank line is no answer."


def terms_of(
    mode: str, offer: Offer | None, offer_id: str, quantity: int | None, outputs: Outputs | None
) -> Terms:
    """The Offer's, apart from those that a flag has set."""
    quantity = quantity or (outputs.min_items if outputs and mode == "generation" else 0) or None
    terms = offer.terms(quantity) if offer else Terms(quantity=quantity or 1, offer_id=offer_id)
    return terms | {"outputs": outputs} if outputs else terms


@dataclass(frozen=True)
class Session:
    finch: Finch
    screen: Screen
    keyboard: Keyboard
    terms: Terms
    offer: Offer | None

    def buy(self, mode: str) -> bool:
        """Whether everything that was asked for completed."""
        try:
            if mode == "direct":
                return self._call()
            return self._chat() if mode == "conversation" else self._order(mode)
        except Violation as violation:
            hint = "" if isinstance(violation, Refused) else " `finch-agent check` can say more."
            self.screen.note(f"{violation.message.rstrip('.')}.{hint}", "red")
            return False
        except OSError as error:
            if error.filename is None:
                raise
            raise Problem(f"Cannot read {error.filename}: {error.strerror}.") from None

    def _call(self) -> bool:
        if not self.finch.ready.direct_url:
            raise Problem("The ready file has no direct_url.")
        data = parse_json(self.keyboard.document("JSON> "), "The Direct API's input")
        with self.screen.waiting("Waiting"):
            output = self.finch.direct.call(data)
        self.screen.data(output)
        return True

    def _chat(self) -> bool:
        chat, rounds, good = self.finch.conversation(**self.terms), Rounds(self.offer), True
        parts = self._opening("Ctrl-D ends the chat.")
        while parts:
            with self.screen.waiting("Waiting"):
                state = chat.say(*parts, task_completed=rounds.used_up)
            self._show(state)
            if complaint := rounds.count(state):
                raise Problem(complaint)
            good &= state.status != "failed"
            if self.keyboard.had_message and not state.questions:
                break
            parts = self.keyboard.next("> ")
            if state.questions and not parts and not self.keyboard.interactive:
                raise Problem(UNANSWERED)
        return good

    def _order(self, mode: str) -> bool:
        if not self.finch.ready.task_url:
            raise Problem("The ready file has no task_url.")
        if not (parts := self._opening("Ctrl-C cancels.")):
            return False
        task = self.finch.follow(self.finch.build(mode, *parts, **self.terms))
        try:
            task.send()
            following = Following(task, POLL_SECONDS, self.finch.verify)
            states, rounds = iter(following), Rounds(self.offer)
            while not (state := self._watch(following, states)).ended:
                self._show(state)
                if complaint := rounds.count(state):
                    raise Problem(complaint)
                self._answer(following)
        except (KeyboardInterrupt, Problem):
            self._cancel(task)
            raise
        self._show(state)
        return state.status == "completed"

    def _answer(self, following: Following) -> None:
        if not (parts := self.keyboard.next("> ")):
            raise Problem(UNANSWERED)
        try:
            following.answer(*parts)
        except Refused as refusal:
            if refusal.status != 409:
                raise
            self.screen.note("The task had stopped waiting for that answer.", "yellow")

    def _watch(self, following: Following, states: Iterator[State]) -> State:
        """Until the next question or the ending."""
        with self.screen.waiting("Working") as update:
            while not ((state := next(states)).ended or following.awaits_answer):
                update(state)
        return state

    def _cancel(self, task: Task) -> None:
        self.screen.note("Canceling. Ctrl-C leaves at once.")
        try:
            if not task.id:  # The dispatch was cut short. A duplicate learns which task it made.
                task.send()
            try:
                task.cancel()
            except Refused as refusal:
                if refusal.status != 409:
                    raise
            self._show(task.wait("completed", "failed", "canceled", "expired", timeout=CANCEL_SECONDS))
        except Violation as violation:
            self.screen.note(f"The task may still be running. {violation.message}", "red")

    def _opening(self, how_to_leave: str) -> list[Part]:
        if self.offer:
            self.screen.note(f"Buying {self.offer.name!r}, on its terms in listing.toml.")
        if self.offer and self.offer.form:
            values, files = self.keyboard.form(self.offer.test_input)
            self.offer.check_values(values)
            return [values, *files]
        if self.keyboard.interactive and not self.keyboard.had_message:
            self.screen.note(f"Type a message, or /attach PATH to add a file. {how_to_leave}")
        parts = self.keyboard.next("> ")
        if not parts and not self.keyboard.interactive:
            raise Problem("There is no message. Give one as an argument, or pipe it in.")
        return parts

    def _show(self, state: State) -> None:
        self.screen.show(state)
        if state.error.get("code") != "not_offered":
            return
        if self.offer and not self.offer.id:
            self.screen.note(
                f"If its handler has offer=, make that the id of {self.offer.name!r} in listing.toml."
            )
        else:
            self.screen.note("Choose what this agent offers with --mode and --offer.")

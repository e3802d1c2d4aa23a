"""P1: a conversation."""

import time

from finch_devkit.check.duplicates import repeat_every_way
from finch_devkit.check.offer import OfferChecks, ending
from finch_devkit.check.rules import Broken, Skip
from finch_devkit.simulator import CONTRACT_TEST_PROMPT, Conversation, Part, State, Terms

ANSWER = "Whatever you think is best."


class TurnChecks(OfferChecks):
    dispatch_mode = "conversation_turn"
    _ordinary: State | None = None

    def _contract_test(self) -> State:
        self._chat = self._finch.conversation(**self._test_terms)
        state = self._say(self._chat, self._plan.prompt)
        self._replied = time.monotonic()
        return state

    def _without_content(self, terms: Terms) -> State:
        return self._say(self._finch.conversation(**terms))

    def duplicate(self) -> str:
        # A second run of a steady agent differs only in completed_at, so let that clock move on.
        if (stamp := self._result.body.get("completed_at")) and "." not in stamp:
            time.sleep(max(0, self._replied + 1 - time.monotonic()))
        repeat_every_way(self._finch.ready.wire, self._chat.repeat, "got another reply")
        doubt = "" if stamp else " With no completed_at, a second run that says the same would not show."
        return f"A repeated turn gets the first reply, whichever of its IDs is the same.{doubt}"

    def ordinary(self) -> str:
        self._chat = self._finch.conversation(**self._terms)
        self._ordinary = state = self._say(self._chat, self._plan.prompt)
        if state.status == "failed":
            raise Broken("ordinary-call", f"A turn with no contract_test flag {ending(state)}")
        return "A turn with no contract_test flag is served."

    def unflagged(self) -> str:
        """No source shows the flag in a conversation on finch_v2, so Finch's own test may look like this."""
        plan, state = self._plan, self._ordinary
        if state is None:
            raise Skip("The ordinary turn got no reply to look at.")
        if (test := plan.listed.test_input if plan.listed else CONTRACT_TEST_PROMPT) != plan.prompt:
            state = self._say(self._finch.conversation(**self._terms), test)
        if state.status != "completed":
            raise Broken("unflagged-test", f"With no contract_test flag, the turn {test!r} {ending(state)}")
        return "The contract test's message completes with no flag."

    def answer(self) -> str:
        if not (self._ordinary and self._ordinary.questions):
            raise Skip("The agent asked nothing. Pass a --prompt that makes it ask.")
        self._keep_to_rounds(self._ordinary, self._answer)
        return "An answer under the same invocation_id runs as the next round."

    def _answer(self, question: State) -> State:
        if (state := self._say(self._chat, ANSWER)).body == question.body:
            raise Broken("next-round", "The answer to a question got that same question back.")
        return state

    def _say(self, chat: Conversation, *parts: Part) -> State:
        start = time.monotonic()
        state = chat.say(*parts)
        if (listed := self._plan.listed) and (took := time.monotonic() - start) > listed.seconds:
            raise Broken("duration", f"A turn took {took:.1f} s, but the Offer allows {listed.seconds} s.")
        return state

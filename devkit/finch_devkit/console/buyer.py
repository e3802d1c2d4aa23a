"""What the developer can do as a buyer, each through the Finch simulator."""

import itertools
import threading
import time
from collections.abc import Callable

import httpx

from finch_agent.events import Event
from finch_devkit.buyer.rounds import Rounds
from finch_devkit.console import orders
from finch_devkit.console.chats import Chat
from finch_devkit.console.direct import ExactDirect, read_input
from finch_devkit.console.feed import Feed, Item
from finch_devkit.console.files import Files
from finch_devkit.console.guard import Refusal
from finch_devkit.console.inspector import Inspector
from finch_devkit.console.offers import Handled, as_sent
from finch_devkit.console.tasks import FollowedTask
from finch_devkit.console.timeline import Timeline, pretty
from finch_devkit.console.transcript import Transcript
from finch_devkit.operate.local import DevStack
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing
from finch_devkit.simulator import Exchange, Finch, Violation
from finch_devkit.stack import Record
from finch_devkit.stack.display import Mask, details, structured


class Buyer:
    def __init__(self, stack: DevStack, feed: Feed, files: Files, timeline: Timeline, mask: Mask) -> None:
        self.listing = Listing()
        self.handled: dict[str, Handled] = {}
        self._stack, self._feed, self._files, self._timeline, self._mask = stack, feed, files, timeline, mask
        self._numbers = itertools.count(1)
        self._threads: dict[str, Chat | FollowedTask] = {}
        self._orders: dict[str, Item] = {}
        self._closed = False
        self._inspector = Inspector(stack, feed, mask, lambda: as_sent(self.listing))
        self._finch = Finch(stack.ready, on_exchange=self._observe)

    def close(self) -> None:
        self._closed = True
        self._inspector.close()
        self._finch.close()

    def start(self, order: Item) -> Item:
        """Returns the new thread."""
        mode, message = order["mode"], orders.message(order, self._files)
        offer = self.listing.choose(mode, order.get("offer", ""))
        terms, note = orders.terms(order, offer, self.handled.get(mode, [])), orders.unusual(order, offer)
        if offer and offer.form:
            orders.check_form(message, offer)
        transcript = Transcript(mode, self._feed, self._files, self._timeline, self._mask)
        self._orders[transcript.id] = order
        thread = transcript.open(message, next(self._numbers))
        if mode == "conversation":
            conversation = self._finch.conversation(**terms)
            transcript.link(conversation.id)
            self._threads[transcript.id] = chat = Chat(
                conversation, transcript, Rounds(offer), self._background
            )
            chat.say(message, note)
        else:
            task = self._finch.follow(self._finch.build(mode, *message.parts, **terms))
            followed = FollowedTask(task, transcript, Rounds(offer), self._held_up_by)
            self._threads[transcript.id] = followed
            transcript.buyer(message, note)
            self._background(followed.follow)
        return thread

    def again(self, id: str) -> Item:
        """A new order with the same input and options, under its Offer as that is now."""
        self.thread(id)
        return self.start(self._orders[id])

    def thread(self, id: str) -> Chat | FollowedTask:
        if id not in self._threads:
            raise Refusal(404, "There is no such chat or task. None is kept when `finch-agent dev` stops.")
        return self._threads[id]

    def direct(self, order: Item, output_schema: Item | None) -> Item:
        data, method = read_input(order["input"]), order["method"]
        direct = ExactDirect(**vars(self._finch.direct))

        def call() -> object:
            if order["route"] == "invoke":
                return direct.call(data, method=method, output_schema=output_schema)
            direct.preflight(data, method=method)
            return {"accepted": True}

        return self._attempt("direct", call)

    def health(self) -> Item:
        return self._attempt("health", self._finch.health)

    def notice(self, record: Record) -> None:
        if not (entry := structured(record)):
            return
        ids = {*record.ids, str(entry.get("invocation_id"))}
        for transcript in (thread.transcript for thread in list(self._threads.values())):
            if ids.isdisjoint(transcript.ids):
                continue
            self._inspector.notice(transcript.id, entry, record.time.timestamp())
            if Event.of(entry) is Event.CLEAN_UP_FAILED:  # It runs after the ending has been sent.
                transcript.trouble("cleanup", "", details(entry).get("cause", ""))

    def _held_up_by(self, task_id: str) -> str:
        from finch_devkit.console.waiting import held_up_by  # which imports the runtime's storage

        try:
            return held_up_by(self._stack, task_id, self._inspector.heard)
        except Problem as problem:  # The ending must still be shown.
            return f"Its record could not be read. {problem}"

    def _attempt(self, function: str, call: Callable[[], object]) -> Item:
        self._timeline.take_cause(function)  # An earlier caller's.
        started = time.monotonic()
        try:
            result = {"output": self._mask(pretty(call()))}
        except Violation as violation:
            result = {"problem": self._mask(violation.message), "cause": self._timeline.take_cause(function)}
        except httpx.InvalidURL:
            raise Refusal(400, "The input is too long for a URL. Send it by POST.") from None
        return {**result, "seconds": time.monotonic() - started}

    def _observe(self, exchange: Exchange) -> None:
        if exchange.inbound:
            self._timeline.receipt(exchange)

    def _background(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except Exception:
                if not self._closed:  # Closing pulls the simulator from under a call.
                    raise

        threading.Thread(target=run, daemon=True).start()

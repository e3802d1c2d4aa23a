"""The console's routes, mounted beside the local stack's gateway."""

import contextlib
import hashlib
import json
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import asdict, replace
from pathlib import Path
from urllib.parse import parse_qsl

from finch_agent.redaction import Secrets
from finch_devkit.console import guard, orders
from finch_devkit.console.buyer import Buyer
from finch_devkit.console.feed import Feed, Item
from finch_devkit.console.files import Files
from finch_devkit.console.guard import Refusal
from finch_devkit.console.replies import STATIC, as_json, news, static
from finch_devkit.console.timeline import Timeline
from finch_devkit.operate.local import read_dev_stack
from finch_devkit.operate.profit.lines import is_reported
from finch_devkit.operate.trouble import explained
from finch_devkit.problem import Problem
from finch_devkit.project.listing import Listing
from finch_devkit.stack import LocalStack, Record, Reply, Request
from finch_devkit.stack.agent_files import read_secrets
from finch_devkit.stack.display import Mask
from finch_devkit.stack.web import Handler

PREFIX = "/console"


class Door:
    """Mounted before the stack answers, so that a page opened during start-up waits for the console."""

    def __init__(self) -> None:
        self._site: Future[Site] = Future()
        self.mounts: dict[str, Handler] = {
            PREFIX: lambda request: self._site.result().answer(request),
            "/favicon.ico": lambda request: Reply(204),  # or it would show as traffic
        }

    @contextlib.contextmanager
    def opened(self, stack: LocalStack, secrets: Secrets) -> Iterator["Site"]:
        ready, folder = stack.ready, Path(tempfile.mkdtemp(dir=stack.folder))
        with contextlib.closing(Site(stack, secrets.for_screen, folder)) as site:
            secrets.add({"Request secret": ready.request_secret, "Callback secret": ready.callback_secret})
            for value in ready.direct_headers.values():
                secrets.add({"Direct token": value.removeprefix("Bearer ")})
            secrets.add(read_secrets(stack.agent_dir))
            stack.gateway.observe(site.timeline.request)
            stack.log.listen(site.timeline.log)
            stack.log.listen(site.buyer.notice)
            stack.log.listen(site.keep_for_report)
            self._site.set_result(site)
            yield site


class Site:
    def __init__(self, stack: LocalStack, mask: Mask, folder: Path) -> None:
        self._feed, self._files, self._mask = Feed(), Files(folder), mask
        self.timeline = Timeline(self._feed, mask)
        stack.ready.write(own := folder / "ready.json")  # Another `dev` may take over the usual one.
        self._stack = read_dev_stack(own)
        self.buyer = Buyer(self._stack, self._feed, self._files, self.timeline, mask)
        self._output_schema: Item | None = None
        # The page keeps its drafts under this, so that another project's `dev` on this port shows none.
        self._project = hashlib.sha256(os.fsencode(stack.agent_dir.resolve())).hexdigest()[:16]
        name = f"{stack.agent_dir.name}/app.py"
        self._feed.put("agent", "agent", name=name, wire=stack.ready.wire, project=self._project)

    def close(self) -> None:
        self.buyer.close()

    def keep_for_report(self, record: Record) -> None:
        if is_reported(line := record.json or {}):
            with contextlib.suppress(Problem), explained("keep a log line"):  # `dev` is stopping
                self._stack.keep_line(line, record.time.timestamp())

    def pause_old_runs(self) -> None:
        from finch_devkit.console.waiting import pause_old_runs  # which imports the runtime's storage

        pause_old_runs(self._stack)

    def show_error(self, headline: str, error: str) -> None:
        """The page keeps the forms of the last agent that loaded."""
        self._feed.put("agent", "agent", headline=headline, error=self._mask(error))

    def show_agent(self, description: Item) -> None:
        self._output_schema = (description["direct"] or {}).get("output_schema")
        modes = {mode.removesuffix("_turn"): offers for mode, offers in description["modes"].items()}
        self.buyer.handled, direct = modes, _as_text(description["direct"])
        self._feed.put(
            "agent", "agent", headline="", error="", modes=modes, direct=direct, loaded=time.time()
        )

    def show_warnings(self, warnings: list[str]) -> None:
        self._feed.put("agent", "agent", warnings=[self._mask(each) for each in warnings])

    def show_listing(self, listing: Listing) -> None:
        self.buyer.listing = listing
        offers = [asdict(offer) | {"price": str(offer.price)} for offer in listing.offers]
        for offer in offers:
            offer |= {name: _as_text(offer[name]) for name in ("form", "test_input")}
        self._feed.put("agent", "agent", offers=offers)

    def answer(self, request: Request) -> Reply:
        path = request.path.removeprefix(PREFIX)
        try:
            guard.admit(request, linkable=path in ("", "/"))
            return guard.protect(self._route(request, path))
        except Refusal as refusal:
            return guard.protect(Reply.message(refusal.status, self._mask(str(refusal))))
        except Problem as problem:  # The order does not fit its Offer.
            return guard.protect(Reply.message(400, self._mask(str(problem))))

    def _page(self) -> Reply:
        page, named = static("index.html"), f'data-project="{self._project}"'
        return replace(page, body=page.body.replace(b'data-project=""', named.encode()))

    def _route(self, request: Request, path: str) -> Reply:
        query = dict(parse_qsl(request.query))
        match request.method, *path.split("/"):
            case "GET", "":
                return Reply(307, (("Location", f"{PREFIX}/"),))
            case "GET", "", "":
                return self._page()
            case "GET", "", "static", name if name in STATIC:
                return static(name)
            case "GET", "", "files", id:
                return self._files.serve(id, request.header("Range"))
            case "GET", "", "files", id, "beginning":
                return as_json(self._files.beginning(id))
            case "GET", "", "feed":
                return news(self._feed, query)
            case "POST", "", "files":
                return as_json(self._files.upload(query.get("name", ""), request.body))
            case "POST", "", "threads":
                return as_json(self.buyer.start(orders.read(request.body, orders.ORDER)))
            case "POST", "", "threads", id, "messages":
                message = orders.message(orders.read(request.body, orders.MESSAGE), self._files)
                self.buyer.thread(id).say(message)
                return as_json({})
            case "POST", "", "threads", id, "cancel":
                self.buyer.thread(id).cancel()
                return as_json({})
            case "POST", "", "threads", id, "again":
                return as_json(self.buyer.again(id))
            case "POST", "", "direct":
                return as_json(
                    self.buyer.direct(orders.read(request.body, orders.DIRECT), self._output_schema)
                )
            case "POST", "", "health":
                return as_json(self.buyer.health())
        raise Refusal(404, "The console has no such page.")


def _as_text(document: object) -> str | None:
    """So that JavaScript does not round its numbers."""
    return None if document is None else json.dumps(document)

"""One order as it went and as it goes today, as a document with no secret in it."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from finch_agent.durable.row import Kind, Row
from finch_agent.protocol.content import read_content
from finch_agent.protocol.documents import Document
from finch_agent.protocol.times import read_time
from finch_agent.redaction import Secrets, redacted
from finch_devkit.operate.orders.contents import as_text
from finch_devkit.operate.orders.usage import Usage, total, usage_of
from finch_devkit.stack.display import agents_part
from finch_devkit.testing.exports.folder import Export
from finch_devkit.testing.replaying import names_of
from finch_devkit.trial.news import How, News
from finch_devkit.trial.running import Heard

NO_REPLY = "An earlier release made this export, which lacks the reply. Export the order again to see it."
UNTRIED = (
    "Model calls that were not tried: {:,}. They were inside a once=True call, or went to an API that we "
    "do not know and that is not in Agent(reads=[...]). Their old results and costs stand."
)


class Comparison:
    """Only free text is searched for secrets: a value in `.env` may be a word of ours, such as `status`."""

    def __init__(self, export: Export, heard: Heard, folder: Path, secrets: Secrets) -> None:
        """`folder` has the new files. A file's `path` holds only for as long as the trial lasts."""
        self._export, self._heard, self._folder, self._secrets = export, heard, folder, secrets
        self._hide, self._saved = secrets.for_screen, {each.row.key: each for each in export.saved}
        used = {call["key"] for call in heard.calls}
        rows = [each.row for each in export.saved]
        self._left = [row for row in rows if used.isdisjoint([row.key, *row.within])]
        self._carried = total(
            usage_of(row.usage, row.started_at)
            for row in rows
            if row.usage and not used.isdisjoint([row.key, *row.within])
        )

    def document(self) -> Document:
        order, terms, untried = self._export.order, self._export.order["terms"], self._carried.model_calls
        reads = Counter("recorded" if call["key"] else "live" for call in self._calls(News.READ))
        return {
            **{name: order[name] for name in ("task_id", "created_at")},
            **{name: terms[name] for name in ("mode", "offer_id", "quantity", "contract_test")},
            "input": self._hide(as_text(order["input"])),
            "before": self._before(),
            "after": self._after(),
            "answers": list(map(self._answer, self._calls(News.ANSWER))),
            "effects": list(self._effects()),
            "reads": {how: reads[how] for how in ("recorded", "live")},
            "notes": [*[UNTRIED.format(untried)] * bool(untried), *map(self._hide, order.get("notes", ()))],
        }

    def _calls(self, kind: News) -> list[Document]:
        return [call for call in self._heard.calls if call["news"] == kind]

    def _before(self) -> Document:
        order, reply = self._export.order, self._export.order.get("reply", {})
        ending = {
            "status": order["status"],
            "seconds": order["ended_at"] and read_time(order["ended_at"]) - self._export.clock.started_at,
            "error": order["error"] and order["error"] | {"cause": order["cause"] or ""},
        }
        note = NO_REPLY if not reply and order["status"] == "completed" else None
        return self._side(ending | reply, Usage(**order["usage"]), self._export.folder / "files", note)

    def _after(self) -> Document:
        """What the export answered counts for what it cost then, as it would in a real order."""
        heard = self._heard
        ending: Document = {"status": "stopped"} if heard.stopped else heard.ended or {}
        for path in {self._folder / each["sha256"] for each in ending.get("files", ())}:
            text = path.read_bytes().decode(errors="surrogateescape")
            path.write_bytes(self._secrets.mask(text).encode(errors="surrogateescape"))
        unpaid, note = total([self._carried, *heard.unpaid.values()]), heard.stopped and heard.stopped["why"]
        side = self._side(ending, total([heard.usage, unpaid]), self._folder, note and self._hide(note))
        return side | {"recorded_usd": unpaid.usd}

    def _side(self, ending: Document, usage: Usage, folder: Path, note: object) -> Document:
        content, error, files = ending.get("content", []), ending.get("error"), []
        for each in ending.get("files", ()):
            size = path.stat().st_size if (path := folder / Path(each["sha256"]).name).is_file() else None
            files.append({"name": self._hide(each["name"]), "bytes": size, "path": path})
        return {
            "status": ending["status"],
            "usd": usage.usd,
            "seconds": ending.get("seconds") and round(ending["seconds"], 3),
            "text": self._hide(as_text(content)),
            "data": redacted(next(iter(read_content(content).data), None), self._hide),
            "files": files,
            "error": error
            and {
                "code": error["code"],
                "message": self._hide(error.get("message", "")),
                "cause": self._hide(agents_part(error["cause"])),
            },
            "usage": usage._asdict(),
            "score": None,
            "note": note,
        }

    def _answer(self, call: Document) -> Document:
        saved = self._saved[call["key"]]
        answer = None if saved.row.timed_out else self._hide(as_text(json.loads(saved.value())))
        return {"question": self._hide(call["question"]), "answer": answer}

    def _effects(self) -> Iterator[Document]:
        """An agent that forgets to buy must not just look cheaper."""
        for call in self._calls(News.EFFECT):
            row = self._saved[call["key"]].row if call["key"] else None
            yield self._effect(call["name"], call["how"], call["arguments"], row)
        left = {row.key: row for row in self._left if row.effect and row.finished and not self._heard.stopped}
        for row in left.values():
            if left.keys().isdisjoint(row.within):
                yield self._effect(names_of(row)[-1], How.LEFT, "", row)

    def _effect(self, name: str, how: str, arguments: str, row: Row | None) -> Document:
        earlier = self._hide(row.arguments) if row and row.kind in (Kind.TOOL, Kind.MCP) else None
        return {
            "name": self._hide(name),
            "how": how,
            "arguments": self._hide(arguments),
            "recorded_arguments": earlier,
        }

"""A task's or a conversation's history, for a terminal."""

import json
from collections.abc import Iterator

from finch_agent.protocol.documents import Document
from finch_devkit.operate.orders.contents import changes_text
from finch_devkit.operate.orders.steps import outline
from finch_devkit.operate.orders.usage import UNPRICED, Usage, usage_text
from finch_devkit.operate.terminal import columns, duration, quoted
from finch_devkit.stack.display import agents_part

FIELDS = {
    "task_id": "Task",
    "invocation_id": "Invocation",
    "mode": "Mode",
    "status": "Status",
    "offer_id": "Offer",
    "quantity": "Quantity",
    "created_at": "Created",
    "ended_at": "Ended",
    "deadline_at": "Deadline",
    "revision": "Key revision",
    "execution": "Execution",
    "code": "Code",
    "runs": "Worker runs",
    "rounds": "Rounds",
}
SHOWN_CHARACTERS = 1000
STEP_CHARACTERS = 200
STEP_FILES = 10


def history_text(history: Document) -> str:
    facts = columns((label, history[name]) for name, label in FIELDS.items() if history.get(name) is not None)
    return "\n\n".join([facts, *(f"{title}\n{body}" for title, body in _sections(history) if body)])


def _sections(history: Document) -> Iterator[tuple[str, str]]:
    yield "Input", _excerpt(history.get("input", ""))
    yield "Steps", _steps(outline(history["steps"], lambda step: [*step["within"], step["key"]]))
    yield "Withheld", quoted(history.get("withheld", ""))
    yield "Cost", _cost(Usage(**history["usage"]))
    if progress := history["progress"]:
        yield "Progress", quoted(f"{progress['percent']}% {progress['stage']}")
    yield "Open questions", "\n".join(_excerpt(f"{q['id']}: {q['question']}") for q in history["questions"])
    yield "Result", _excerpt(history["result"] or "")
    yield (
        "Files",
        columns(((each["filename"], f"{each['bytes']:,} bytes") for each in history["files"]), "  "),
    )
    yield "The buyer was told", quoted(": ".join((history["error"] or {}).values()))
    yield "Cause", quoted(agents_part(history.get("cause") or ""))
    if "callbacks" in history:
        yield "Callbacks", f"  {_callbacks(history['callbacks'])}"
    log = history["log"]
    lines = [_log_line(line, history.get("cause")) for line in log["lines"]]
    yield "Log", "\n".join([*lines, *([columns([[log["note"]]], "  ")] if log["note"] else [])])


def _excerpt(text: str, indent: str = "  ", length: int = SHOWN_CHARACTERS) -> str:
    more = len(text) - length
    note = f"\n{indent}({more:,} more characters: use --json)" if more > 0 else ""
    return quoted(text[:length], indent) + note


def _steps(steps: list[Document]) -> str:
    lines = []
    for row, step in zip(columns(map(_step_cells, steps), "  ").splitlines(), steps, strict=True):
        whole = step["error"] or "\n→ ".join(step[name] for name in ("question", "answer") if name in step)
        lines += [
            row,
            _excerpt(step.get("earlier_errors", ""), "    "),
            _excerpt(whole.strip(), "    "),
            ""
            if whole and step["kind"] not in ("http", "mcp")
            else _excerpt(_result(step), "    ", STEP_CHARACTERS),
            quoted(changes_text(step.get("changes", {}), STEP_FILES), "    changed "),
        ]
    return "\n".join(filter(None, lines))


def _step_cells(step: Document) -> list[str]:
    more = [f"{step['tries']} tries"] if (step["tries"] or 0) > 1 else []
    more += [usage_text(Usage(**step["usage"]))] if "usage" in step else []
    more += [f"{step['bytes']:,} bytes"] if "bytes" in step else []
    more += [step["arguments"]] if step.get("arguments") else []
    more += [f"status {step['status']}"] if step.get("status") else []
    seconds = "" if step["seconds"] is None else duration(step["seconds"])
    kind = "> " * len(step["within"]) + step["kind"]
    state = "" if step["kind"] == "sleep" else step["state"]
    return [step["started_at"], kind, step["name"], state, seconds, ", ".join(more)]


def _result(step: Document) -> str:
    return json.dumps(step["value"], ensure_ascii=False) if "value" in step else str(step.get("reply", ""))


def _cost(usage: Usage) -> str:
    if not (usage.model_calls or usage.usd):
        return ""
    calls = f"{usage.model_calls:,} model call{'s' * (usage.model_calls != 1)}"
    advice = f"\n  {usage.unpriced_calls:,} had no price. {UNPRICED}" if usage.unpriced_calls else ""
    return f"  {calls}: {usage_text(usage)}{advice}"


def _callbacks(callbacks: Document) -> str:
    if not callbacks["enabled"]:
        return "None: Finch gave no callback URL for this key, and relies on polls."
    if not callbacks["unsent"]:
        return f"Nothing is waiting to be sent. The latest sequence is {callbacks['sequence']}."
    unsent = ", ".join(f"{each['sequence']} ({each['status']})" for each in callbacks["unsent"])
    return f"Not yet taken: {unsent}. Failed tries in a row: {callbacks['failed_tries']}."


def _log_line(line: Document, shown: str | None) -> str:
    details = [
        f"{name}={line[name]}" for name in ("step", "sequence", "status", "outcome", "code") if name in line
    ]
    head = columns([[line["time"], line.get("function", "-"), line["message"], *details]], "  ")
    return head if line.get("cause") in (None, shown) else f"{head}\n{quoted(line['cause'], '    ')}"

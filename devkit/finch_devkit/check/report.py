"""Runs checks, and keeps what each of them found."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Literal

from finch_devkit.check import diagnosis
from finch_devkit.check.rules import ADVISORY, Broken, Declined, Skip
from finch_devkit.ready import Ready
from finch_devkit.simulator import Liberty, Violation
from finch_devkit.simulator.traffic import Json

Status = Literal["passed", "failed", "warning", "skipped"]
STATUSES: tuple[Status, ...] = ("passed", "failed", "warning", "skipped")
# Returns what it saw, or raises. Its name is the second half of its ID.
Check = Callable[[], str]


@dataclass(frozen=True)
class Finding:
    id: str
    status: Status
    message: str
    rule: str = ""
    mend: str = ""
    offer: str = ""
    log: str = ""


class Report:
    """`new_errors` gives what the provider has logged since it was last asked, where that can be seen."""

    def __init__(
        self, ready: Ready, on_finding: Callable[[Finding], None], new_errors: Callable[[], str] = str
    ) -> None:
        self.findings: list[Finding] = []
        self.passed: set[str] = set()  # the checks that got to their end, even past a flaw
        self.liberties: dict[str, None] = {}
        self.declined = False
        self._flaws: dict[str, Violation] = {}
        self._reported: dict[tuple[str, str], str] = {}  # by rule and fault, the ID of the first check
        self._ready, self._on_finding, self._new_errors = ready, on_finding, new_errors

    @property
    def ok(self) -> bool:
        return not self.count("failed")

    def count(self, status: Status) -> int:
        return sum(finding.status == status for finding in self.findings)

    def document(self) -> Json:
        counts = {status: self.count(status) for status in STATUSES}
        checks = [asdict(finding) for finding in self.findings]
        return {"format": 1, "ok": self.ok, "wire": self._ready.wire, "counts": counts, "checks": checks}

    def note(self, flaw: Violation) -> None:
        """For the simulator's `on_flaw`. Each is reported once, and the check that met it goes on."""
        if isinstance(flaw, Liberty):
            self.liberties[flaw.message] = None
        else:
            self._flaws.setdefault(flaw.message, flaw)

    def run(self, group: str, check: Check, offer: str = "", *, gate: bool = False) -> Finding:
        """Returns the check's own finding. A flaw that it read past fails under the same ID.

        A check that meets a fault which was already reported is skipped, unless others depend on it.
        """
        known = len(self._flaws)
        own = self._attempt(f"{group}.{check.__name__}", check, gate)
        flaws = [_finding(own.id, self._explained(flaw)) for flaw in list(self._flaws.values())[known:]]
        if own.status == "passed":
            self.passed.add(own.id)
        errors = self._new_errors()
        for finding in [own, *flaws] if own.rule else flaws or [own]:
            self.add(replace(finding, offer=offer, log=errors if finding.rule else ""))
        return own

    def run_after(self, group: str, first: Check, *rest: Check, offer: str = "") -> bool:
        """The rest mean nothing unless the first passes."""
        gate = self.run(group, first, offer, gate=True)
        for check in rest:
            if gate.status == "passed":
                self.run(group, check, offer)
            elif gate.status != "skipped":
                self.skip(f"{group}.{check.__name__}", f"It needs {gate.id} to pass.", offer)
        return gate.status == "passed"

    def skip(self, id: str, reason: str, offer: str = "") -> None:
        self.add(Finding(id, "skipped", reason, offer=offer))

    def add(self, finding: Finding) -> Finding:
        self.findings.append(finding)
        self._on_finding(finding)
        return finding

    def _attempt(self, id: str, check: Check, gate: bool) -> Finding:
        try:
            return Finding(id, "passed", check())
        except Skip as skip:
            self.declined |= isinstance(skip, Declined)
            return Finding(id, "skipped", str(skip))
        except (Violation, Broken) as error:
            broken = self._explained(error) if isinstance(error, Violation) else error
        key = broken.rule, broken.fault
        if broken.fault and key in self._reported and not gate:
            return Finding(id, "skipped", f"The same fault as in {self._reported[key]}.")
        self._reported.setdefault(key, id)
        return _finding(id, broken)

    def _explained(self, violation: Violation) -> Broken:
        mend = diagnosis.explain(self._ready, violation)
        # These two say only that a call went wrong, and each call may have its own reason.
        fault = "" if violation.rule in ("refused", "unreachable") else violation.message
        return Broken(violation.rule, violation.message, mend, fault=fault)


def _finding(id: str, broken: Broken) -> Finding:
    status: Status = "warning" if broken.rule in ADVISORY else "failed"
    return Finding(id, status, broken.message, broken.rule, broken.mend)

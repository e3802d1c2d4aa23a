"""The order of the checks, and what each depends on."""

from contextlib import closing

from finch_devkit.check.direct import DirectChecks
from finch_devkit.check.door import Door
from finch_devkit.check.errors import Errors
from finch_devkit.check.lifecycle import LifecycleChecks
from finch_devkit.check.plan import MODES, Plan
from finch_devkit.check.report import Finding, Report
from finch_devkit.check.rules import MENDS, Broken, Skip
from finch_devkit.check.tasks import TaskChecks
from finch_devkit.check.turns import TurnChecks
from finch_devkit.simulator import Exchange, Finch

# If health breaks one of these, every other signed call would break it too.
FATAL = ("unreachable", "request-signature", "unsigned", "key-id", "signature", "skew")


class Suite:
    def __init__(self, plan: Plan, report: Report) -> None:
        self._plan, self._report = plan, report
        self._callbacks: list[Exchange] = []
        self._lifecycle_checked = self._signed_calls = False

    def observe(self, exchange: Exchange) -> None:
        """For the simulator's `on_exchange`."""
        if exchange.kind == "callback":
            self._callbacks.append(exchange)

    def run(self, finch: Finch) -> None:
        self._finch, plan, report = finch, self._plan, self._report
        obstacle = self._check_door()
        for mode in MODES:
            if mode in plan.absent and mode in plan.required:
                report.add(Finding(mode, "failed", plan.absent[mode], "offered", MENDS["offered"]))
            elif mode in plan.absent:
                report.skip(mode, plan.absent[mode])
            elif mode == "direct":
                self._check_direct()
            elif obstacle:
                report.skip(mode, obstacle)
            else:
                for offer in plan.offers.get(mode, ("",)):
                    self._check_turns(offer) if mode == "conversation" else self._check_tasks(mode, offer)
        if self._signed_calls:
            self._report_liberties()
        if report.ok:
            report.run("provider", self.inbound)
        if report.ok:
            report.run("provider", self.serves)

    def inbound(self) -> str:
        """Callbacks and uploads can come at any time, also between checks."""
        self._finch.verify()
        if not self._callbacks:
            raise Skip("No callback came.")
        if not self._finch.ready.callback_secret:
            raise Skip("With no callback_secret, the callbacks' signatures were not checked.")
        return f"All {len(self._callbacks)} callbacks of this run kept to the rules."

    def serves(self) -> str:
        if served := [mode for mode in MODES if f"{mode}.result" in self._report.passed]:
            return f"It serves: {', '.join(served)}."
        if self._report.declined or len(self._plan.absent) == len(MODES):
            raise Broken("offered", "No call gave a result, so nothing shows that this provider works.")
        raise Skip("No mode could be called from here.")

    def _report_liberties(self) -> None:
        """Together and last, because a callback's can come during any check."""
        for message in (liberties := list(self._report.liberties)):
            self._report.add(
                Finding("provider.strict", "warning", message, "strict-form", MENDS["strict-form"])
            )
        if not liberties:
            self._report.add(Finding("provider.strict", "passed", "Nothing relied on Finch's leniency."))

    def _check_door(self) -> str:
        """Returns why no signed call can be made, if that is so."""
        report = self._report
        signed = {"conversation", "task", "generation"} - self._plan.absent.keys()
        if self._plan.required == {"direct"} and not signed:
            report.skip("auth", "The Direct API alone is checked, and it has no signatures.")
            return ""
        door = Door(self._finch, tasks=bool(signed - {"conversation"}))
        gate = report.run("health", door.ready)
        if gate.rule not in FATAL:
            gate = report.run("auth", door.valid)
        if gate.rule in FATAL:
            report.skip("auth", obstacle := f"It needs {gate.id} to pass.")
            report.skip("errors", obstacle)
            return obstacle
        self._signed_calls = True
        for check in (door.missing, door.forged, door.skew, door.replay, door.reflection, door.ambiguous):
            report.run("auth", check)
        errors = Errors(self._finch, door)
        for check in (errors.unauthenticated, errors.malformed, errors.nested, errors.unknown_task):
            report.run("errors", check)
        return ""

    def _check_turns(self, offer: str) -> None:
        turns = TurnChecks(self._finch, self._plan, "conversation", offer)
        rest = (turns.uploads, turns.duplicate, turns.version, turns.ordinary, turns.unflagged, turns.answer)
        self._report.run_after("conversation", turns.result, *rest, *turns.listed_checks(), offer=offer)

    def _check_tasks(self, mode: str, offer: str) -> None:
        with closing(TaskChecks(self._finch, self._plan, mode, offer)) as tasks:
            rest = (tasks.uploads, tasks.callbacks, tasks.duplicate, tasks.final, tasks.version)
            served = self._report.run_after(mode, tasks.result, *rest, *tasks.listed_checks(), offer=offer)
        if served and not self._lifecycle_checked:
            self._lifecycle_checked = True
            life = LifecycleChecks(self._finch, self._plan, mode, offer, self._callbacks, tasks)
            with closing(life):
                for check in (life.ordinary, life.retry, life.answer, life.cancel):
                    self._report.run(mode, check, offer)

    def _check_direct(self) -> None:
        direct = DirectChecks(self._finch, self._plan)
        if self._report.run("direct", direct.health).status != "skipped":
            rest = (direct.schema, direct.preflight, direct.credential, direct.bad_input)
            self._report.run_after("direct", direct.result, *rest)

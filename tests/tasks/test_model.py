"""A task's life cycle against a model, under any order of requests, time, deaths and a dead receiver."""

from contextlib import ExitStack

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from finch_agent import Agent
from finch_agent.protocol.lifecycle import TRANSITIONS
from tests.world import Fault, World
from tests.world.finch import TERMINAL
from tests.world.spender import Spender

SECONDS = 400


def report(task):
    task.progress("Reading", 10)
    answers = [task.ask("one", "One?").text]
    task.step("think", str)
    task.sleep("nap", 20)
    return [*answers, task.ask("two", "Two?").text]


def reachable(status):
    found, frontier = set(), {status}
    while frontier := frontier - found:
        found |= frontier
        frontier = {target for each in frontier for target in TRANSITIONS.get(each, ())}
    return found


class LifeCycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.world = self.stack.enter_context(World(Agent()))
        self.hire()
        self.order, self.deadline = self.world.finch.order(seconds=SECONDS), self.world.clock.now() + SECONDS
        self.accepted = self.world.dispatch(self.order)
        self.task_id = self.accepted.json["merchant_task_id"]
        self.answers, self.canceled, self.deaths = [], False, 0
        self.last = self.world.record(self.task_id)

    def hire(self):
        self.world.agent.task(report)

    def check_ending(self, ending):
        assert ending["status"] != "failed" or self.deaths >= 3
        if ending["status"] == "completed":
            assert ending["message"]["content"][0]["json"] == self.answers

    @property
    def over(self):
        return self.last.status.terminal or self.world.clock.now() >= self.deadline

    @initialize(eager=st.booleans())
    def interleave(self, eager):
        self.world.eager = eager

    @rule(seconds=st.sampled_from([0, 1, 25, 70, 200]), only=st.sampled_from([None, "worker", "callback"]))
    def time_passes(self, seconds, only):
        self.world.run(seconds, only=only)

    @rule(seconds=st.sampled_from([1, 25]))
    def the_buyer_waits_and_answers(self, seconds):
        self.world.run(seconds)
        self.status_only_moves_along_the_table()
        self.the_buyer_answers()

    @rule()
    def the_buyer_answers(self):
        wanted = 202 if self.last.status == "input_required" and not self.over else 409
        words = f"answer {self.last.sequence}"
        assert self.world.answer(self.task_id, words).status == wanted
        self.answers += [words] * (wanted == 202)

    @rule(really=st.sampled_from([False, False, True]))
    def the_buyer_cancels(self, really):
        if really:
            self.canceled = self.canceled or not self.over
            assert self.world.cancel(self.task_id).status == (200 if self.canceled else 409)

    @rule()
    def finch_polls_and_repeats_its_dispatch(self):
        assert self.world.poll(self.task_id).signed
        assert self.world.dispatch(self.order) == self.accepted

    @rule(status=st.sampled_from([204, 503]))
    def the_receiver_answers_with(self, status):
        self.world.finch.callback_status = lambda event: status

    @rule(
        function=st.sampled_from(["worker", "callback"]),
        fault=st.sampled_from(Fault),
        calls=st.integers(0, 12),
    )
    def a_fault_is_coming(self, function, fault, calls):
        at = len(self.world.calls) + calls
        self.world.fail(lambda call: call.function == function and len(self.world.calls) > at, fault)
        self.deaths += function == "worker"

    @invariant()
    def status_only_moves_along_the_table(self):
        now = self.world.record(self.task_id)
        assert now.status in reachable(self.last.status)
        assert now.sequence >= self.last.sequence
        assert not self.last.status.terminal or now.sequence == self.last.sequence
        self.last = now
        self.world.finch.verify()

    def teardown(self):
        with self.stack:
            self.world.mend()
            self.the_receiver_answers_with(204)
            self.world.run()
            ending = self.world.poll(self.task_id).json
            assert ending["status"] in TERMINAL
            assert (ending["status"] == "canceled") == self.canceled
            self.check_ending(ending)
            if self.world.clock.now() < self.deadline + 900:
                assert self.world.finch.statuses()[-1] == ending["status"]


class Spending(LifeCycle):
    """The same buyer and faults, for an agent with saved model calls, retries and a budget."""

    def hire(self):
        self.spender = Spender(self.world, lambda task: task.ask("class", "Which class?", timeout=60).text)
        self.stack.enter_context(self.spender.model())
        self.runs_at_the_end = None

    @invariant()
    def nothing_is_paid_for_once_the_task_has_ended(self):
        if self.world.record(self.task_id).status.terminal:
            self.runs_at_the_end = self.runs_at_the_end or [self.spender.runs.copy()]
            assert [self.spender.runs] == self.runs_at_the_end

    def check_ending(self, ending):
        self.nothing_is_paid_for_once_the_task_has_ended()
        assert ending["status"] != "completed"
        if ending["status"] == "failed":
            deaths_needed = {"over_budget": 0, "step_in_doubt": 1, "agent_crashed": 3}
            assert self.deaths >= deaths_needed[ending["error"]["code"]]
        self.spender.verify(ending, self.deaths)


TestLifeCycle, TestSpending = LifeCycle.TestCase, Spending.TestCase
TestLifeCycle.settings = settings(
    max_examples=20,
    stateful_step_count=15,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
TestSpending.settings = settings(TestLifeCycle.settings, max_examples=10)

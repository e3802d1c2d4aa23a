"""docs/errors.md has a row for each error code in the runtime, and for no other.

Every code leaves through one of the constructors below, so the codes are read from the calls to those. A
function that passes a parameter of its own to one counts as a constructor too. A code that cannot be read in
this way fails the test, so that none goes unseen.
"""

import ast
import inspect
import re
from itertools import pairwise

import pytest

from finch_agent.durable.outcomes import Failed, Refused
from finch_agent.errors import Fail
from finch_agent.protocol.refusals import Refusal
from finch_agent.protocol.replies import failure
from tests.docs.pages import ROOT, tokens

PAGE = "docs/errors.md"
CONSTRUCTORS = (Fail, Failed, Refused, Refusal, failure)


def calls(node, function=None):
    """Each, with the function that it is in."""
    if isinstance(node, ast.Call):
        yield node, function
    for child in ast.iter_child_nodes(node):
        yield from calls(child, node if isinstance(node, ast.FunctionDef) else function)


def argument(module, call, name, position):
    """None if the call leaves it to its default. A `*CONSTANT` of the module's is spread out."""
    constants = {ast.unparse(each.targets[0]): each.value for each in module.body if type(each) is ast.Assign}
    given = []
    for each in call.args:
        spread = constants.get(ast.unparse(each.value)) if isinstance(each, ast.Starred) else None
        given += spread.elts if isinstance(spread, ast.Tuple) else [each]
    named = (each.value for each in call.keywords if each.arg in (name, None))
    return given[position] if position < len(given) else next(named, None)


def is_passed_on(code, function):
    """From another error: its `.code`, or a name that a `case` took from it."""
    if isinstance(code, ast.Attribute):
        return code.attr == "code"
    captured = (each.name for each in ast.walk(function or code) if isinstance(each, ast.MatchAs))
    return isinstance(code, ast.Name) and code.id in captured


def codes_in(modules):
    takers = [
        (each.__name__, "code", list(inspect.signature(each).parameters).index("code"))
        for each in CONSTRUCTORS
    ]
    sites = [(path, module, *site) for path, module in modules.items() for site in calls(module)]
    found = set()
    for taker, parameter, position in takers:  # which grows as it is read
        for path, module, call, function in sites:
            if taker not in (getattr(call.func, "id", None), getattr(call.func, "attr", None)):
                continue
            code = argument(module, call, parameter, position)
            parameters = [each.arg for each in function.args.args] if function else []
            if isinstance(code, ast.Name) and code.id in parameters:
                own = [each for each in parameters if each != "self"]
                if (wrapper := (function.name, code.id, own.index(code.id))) not in takers:
                    takers.append(wrapper)
                code = dict(zip(parameters[::-1], function.args.defaults[::-1], strict=False)).get(code.id)
            if isinstance(code, ast.Constant):
                found.add(code.value)
            elif code and not is_passed_on(code, function):
                pytest.fail(f"{path}:{call.lineno}: write this error's code as a string literal.")
    return found


@pytest.fixture(scope="module")
def in_the_runtime():
    paths = (ROOT / "layers/runtime/finch_agent").rglob("*.py")
    return codes_in({path.relative_to(ROOT): ast.parse(path.read_bytes()) for path in paths})


@pytest.fixture(scope="module")
def on_the_page():
    """The first cell of each row of its tables."""
    page = [each for each in tokens(PAGE) if each.type in ("tr_open", "inline")]
    cells = [cell.content for row, cell in pairwise(page) if row.type == "tr_open"]
    return {code for cell in cells for code in re.findall(r"`(.+?)`", cell)}


def test_the_page_has_every_code_of_the_runtime(in_the_runtime, on_the_page):
    assert not in_the_runtime - on_the_page, f"Give each its cause and its mend in {PAGE}."


def test_the_runtime_has_every_code_of_the_page(in_the_runtime, on_the_page):
    assert not on_the_page - in_the_runtime, f"Take each out of {PAGE}."


def test_a_code_that_cannot_be_read_is_not_passed_over():
    with pytest.raises(pytest.fail.Exception, match=r"late\.py:1"):
        codes_in({"late.py": ast.parse("raise Fail(f'{what}_late')")})

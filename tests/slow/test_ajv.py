"""Every schema that we hand out compiles under the real Ajv in strict mode, as Finch compiles it."""

import json
import subprocess

import pytest

from finch_agent.protocol.direct import Contract
from finch_agent.protocol.schema_policy import BadSchema, check_policy, export
from finch_agent.sdk.direct.api import Side
from finch_devkit.operate import offer_schemas
from finch_devkit.project.listing import read_listing
from finch_devkit.testing.loading import imported
from tests.sdk.generated_models import Models
from tests.sdk.schemas import ALLOWED, NOT_STRICT, Everything
from tests.tools import ROOT, TOOLS, tool

# For each [schema, values]: why it does not compile, or whether each value is valid.
SCRIPT = """
const ajv = new (require("ajv/dist/2020"))({strict: true});
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0)).map(([schema, values]) => {
    try {
        const validate = ajv.compile(schema);
        return values.map(value => validate(value));
    } catch (error) {
        return error.message;
    }
})));
"""


def ajv(cases):
    tool("asl-validator")  # installed together with Ajv
    output = subprocess.check_output(
        ["node", "-e", SCRIPT], input=json.dumps(cases).encode(), cwd=TOOLS / "node"
    )
    return json.loads(output)


def refusals(schemas):
    verdicts = ajv([(schema, []) for schema in schemas])
    return [(schema, verdict) for schema, verdict in zip(schemas, verdicts, strict=True) if verdict != []]


def test_what_the_policy_allows_compiles():
    assert refusals([Side("input", schema, None).contract.schema for schema in ALLOWED]) == []


def test_what_we_refuse_for_strict_mode_does_not_compile():
    schemas = [schema for schema, _ in NOT_STRICT]
    assert [schema for schema, _ in refusals(schemas)] == schemas


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_models_export_compiles_though_pydantics_own_schema_does_not():
    assert refusals([Side(side, None, Everything).contract.schema for side in ("input", "output")]) == []
    assert refusals([Everything.model_json_schema()])


def test_a_generated_models_schemas_compile_and_take_what_the_model_reads_and_writes():
    cases = []
    for model, make_input in (Models(seed).model() for seed in range(200)):
        inputs = [make_input() for _ in range(3)]
        instances = [model.model_validate_json(json.dumps(data)) for data in inputs]
        outputs = [each.model_dump(mode="json", by_alias=True, warnings=False) for each in instances]
        cases += [(Side("input", None, model).schema, inputs), (Side("output", None, model).schema, outputs)]
    verdicts = zip(cases, ajv(cases), strict=True)
    assert [(case, verdict) for case, verdict in verdicts if verdict != [True] * 3] == []


def test_the_direct_examples_schemas_compile_and_take_its_test_input():
    with imported(ROOT / "examples/pydantic-direct/app.py") as app:
        api = app.agent._direct
        output = api.result(api.handler(api.argument(api.handler, api.example)))
        cases = [(api.input.schema, [api.example, {}]), (api.output.schema, [output, {}])]
    assert ajv(cases) == [[True, False], [True, False]]


def test_the_offer_schemas_compile_and_take_their_validation_input():
    chat, pack, _ = read_listing(ROOT / "examples" / "three-offers").offers
    cases = [
        (offer_schemas.INPUT, [{"content": [{"type": "text", "text": chat.test_input}]}, {"content": []}]),
        (pack.form, [pack.test_input, {}]),
        (offer_schemas.OUTPUT, [{"message": "x"}]),
    ]
    assert ajv(cases) == [[True, False], [True, False], [True]]


def test_any_pairing_that_we_take_compiles():
    """Each known schema inside each keyword that holds one, under each type."""
    inner = [each for each in ALLOWED + [schema for schema, _ in NOT_STRICT] if "$" not in str(each)]
    inner += [{"minLength": 1}, {"maximum": 1}, {"minProperties": 1}, {"type": "integer"}, {"type": "null"}]
    taken = []
    for kind in ({}, {"type": "object"}, {"type": "array"}, {"type": "number"}, {"type": ["string", "null"]}):
        for child in inner:
            holders = [{name: child} for name in ("not", "items", "propertyNames", "additionalProperties")]
            holders += [{"anyOf": [child]}, {"if": child, "else": child}, {"dependentSchemas": {"a": child}}]
            taken += [export(kind | holder) for holder in holders if is_taken(kind | holder)]
    assert len(taken) > 100
    assert refusals(taken) == []


def is_taken(schema):
    try:
        check_policy(schema)
        Contract(export(schema)).check_schema()
    except BadSchema:
        return False
    return True

"""Which Direct API schemas are taken, and what is exported."""

import json
import re

import pytest
from jsonschema import Draft202012Validator

from finch_agent.errors import Misuse
from finch_agent.sdk.direct.api import Side
from tests.sdk.schemas import ALLOWED, NOT_STRICT, Everything, nested

DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}
AGAINST_POLICY = [
    ({"type": "string", "pattern": "^a"}, "uses pattern at #, which Finch forbids; check it in the handler"),
    ({"type": "array", "items": {"patternProperties": {}}}, "patternProperties at #/items"),
    ({"$ref": "https://schemas.example/a.json"}, "only local ones"),
    ({"$ref": "#/$defs/missing"}, "leads nowhere"),
    ({"type": "array", "items": {"$ref": "#"}}, "recursive $ref"),
    ({"description": "x" * 32 * 1024}, "Finch allows 32,768"),
    (nested(13), "13 levels deep"),
    ({"$ref": "#/$defs/d0", "$defs": DOUBLING}, "more than 1000 subschemas"),
    ({"type": "text"}, "not JSON Schema 2020-12 at $.type"),
    ({"type": "object", "required": True}, "not JSON Schema 2020-12"),
    ({"type": "string", "enum": {"a", "b"}}, "is not JSON"),
    ({"type": str}, "is not JSON"),
    ('{"type": "object"}', "not a JSON object"),
]


@pytest.mark.parametrize("schema", ALLOWED)
def test_a_schema_within_the_policy_is_exported_as_it_is_but_for_format(schema):
    exported = Side("input", schema, None).contract.schema
    assert exported == {keyword: value for keyword, value in schema.items() if keyword != "format"}


@pytest.mark.parametrize(("schema", "reason"), AGAINST_POLICY + NOT_STRICT)
def test_any_other_schema_is_refused_with_the_reason(schema, reason):
    with pytest.raises(Misuse, match=re.escape(reason)):
        _ = Side("input", schema, None).contract


@pytest.mark.parametrize("side", ["input", "output"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_models_export_drops_what_finch_forbids_and_takes_what_the_model_takes(side):
    schema = Side(side, None, Everything).contract.schema
    data = {
        "pet": {"kind": "cat", "pattern": "TABBY"},
        "id": "62069cde-af85-4ad8-9ba4-8cd9d84d9fd4",
        "price": "1.50",
        "amount": 2,
        "site": "https://a.example",
        "pair": [1, "a"],
        "tags": ["A"],
        "by_code": {"A": 1},
        "by_size": {"small": [0.5]},
        "by_name": {"n": None},
        "choice": None,
        "raw": "x",
        "inner": "[1]",
    }
    model = Everything.model_validate_json(json.dumps(data))
    Draft202012Validator(schema).validate(data if side == "input" else model.model_dump(mode="json"))
    assert not re.search(r'"(pattern|format)": "|patternProperties|discriminator|x-int', json.dumps(schema))
    assert "pattern" in schema["$defs"]["Cat"]["properties"]

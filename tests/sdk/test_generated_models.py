"""Whatever the model, its schemas keep to Finch's policy, and refuse nothing that the model accepts."""

import json

import pytest
from pydantic import create_model

from finch_agent.sdk.direct.api import DirectApi
from tests.sdk.generated_models import Models


def api_of(model, example=None):
    def same(data):
        return data

    same.__annotations__ = {"data": model, "return": model}
    return DirectApi(same, None, None, example)


@pytest.mark.parametrize("seed", range(120))
def test_a_generated_model_is_served(seed):
    model, make_input = Models(seed).model()
    subclass = create_model("Costed", __base__=model, our_margin=(int, 7))
    api = api_of(model)
    for data in (make_input() for _ in range(3)):
        instance = model.model_validate_json(json.dumps(data))
        assert api.argument(api.handler, data) == instance
        written = instance.model_dump(mode="json", by_alias=True, warnings=False)
        assert api.result(instance) == written
        assert api.result(subclass.model_validate_json(json.dumps(data))) == written
    if "SecretStr" not in repr(instance):  # an example shows a secret as stars
        api_of(model, example=instance).verify()

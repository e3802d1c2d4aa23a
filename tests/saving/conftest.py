import pytest

from tests.saving.clients import CLIENTS
from tests.saving.shop import serving


@pytest.fixture
def shop():
    with serving() as shop:
        yield shop


@pytest.fixture(params=CLIENTS)
def send(request):
    return request.param

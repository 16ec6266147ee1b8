import pytest

from tests.conftest import _public


@pytest.fixture(scope="session")
def gateway_crds():
    return _public("gateway-api-1.5.1")

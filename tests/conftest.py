import gin
import pytest

from pe_agents import registry

registry.load()


@pytest.fixture(autouse=True)
def _clean_gin():
    yield
    gin.clear_config()

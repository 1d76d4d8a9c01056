import gin
import pytest

from pe_agents import runtime

runtime.load_libraries()


@pytest.fixture(autouse=True)
def _clean_gin():
    yield
    gin.clear_config()

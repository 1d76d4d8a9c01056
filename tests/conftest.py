import gc

import gin
import pytest

from pe_agents import registry

registry.load()
gc.set_threshold(50_000)  # Tracing makes millions of objects, and frees few.


@pytest.fixture(autouse=True)
def _clean_gin():
    yield
    gin.clear_config()
    gc.collect()
    gc.freeze()  # What TensorFlow keeps of one test must not slow the next one's collections.


@pytest.fixture
def shared_programs():
    """For a test that trains one config of our own parts several times."""
    from pe_agents.training import program_reuse

    with program_reuse.enabled():
        yield

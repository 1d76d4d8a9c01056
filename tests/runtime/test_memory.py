import psutil
import pytest
import tensorflow as tf

from pe_agents import ConfigError
from pe_agents.replay import Layout, RingReplay
from pe_agents.runtime import devices


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "3000"}, 3000),
        ("0::/", {"memory.max": "2000"}, 2000),
        ("5:cpu:/a\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": "1000"}, 1000),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "500"}, 500),
        ("4:memory:/", {"memory/memory.limit_in_bytes": str(2**63 - 4096)}, None),
        (None, {}, None),
    ],
)
def test_usable_memory_is_the_lowest_limit_above_the_process(groups, files, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert devices.usable_memory(tmp_path) == (expected or psutil.virtual_memory().total)


def test_a_ring_beyond_the_limit_of_its_container_is_refused(monkeypatch):
    monkeypatch.setattr(devices, "usable_memory", lambda: 100_000_000, raising=False)
    layout = Layout(tf.TensorSpec([250]), capacity=100_000, batch_size=1)
    with pytest.raises(ConfigError, match=r"needs 0\.2 GB, but this process may use 0\.1 GB"):
        RingReplay(layout)
    # Two observations; the age and the action; the reward and the discount.
    assert RingReplay.bytes_needed(layout) == 100_000 * (2 * 1000 + 2 * 8 + 2 * 4)

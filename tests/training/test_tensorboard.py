import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from tests import helpers


def test_an_open_tensorboard_forgets_the_steps_that_a_crash_lost(tmp_path, shared_programs):
    class Crash(BaseException):
        pass

    def crash(row):
        if row["env_steps"] == 48:
            raise Crash

    def shown():
        board.Reload()
        return [event.step for event in board.Tensors("train/epsilon")]

    helpers.tiny(tmp_path, steps=16)
    board = EventAccumulator(str(tmp_path / "tensorboard"))
    with pytest.raises(Crash):
        helpers.tiny(tmp_path, steps=64, callbacks=[crash])
    assert shown() == [0, 8, 16, 24, 32, 40]
    helpers.tiny(tmp_path, steps=64)
    assert shown() == list(range(0, 65, 8))

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from defeat_ros.errors import StaleFrame
from defeat_ros.sensors.timeline import Timeline


def ticks(*seconds):
    """None for a stale frame."""
    timeline, result = Timeline(), []
    for each in seconds:
        try:
            result.append(timeline.advance(round((100 + each) * 1e9)))
        except StaleFrame:
            result.append(None)
    return result


def test_repeated_and_overtaken_frames_are_stale():
    assert [each is None for each in ticks(0, 0.1, 0.1, 0.3, 0.2, 0.4)] == [False, False, True, False, True, False]


@pytest.mark.parametrize("wild", [-90, -2, 2, 2000])
def test_after_one_wild_stamp_the_trajectory_and_its_map_go_on(wild):
    first, *_, last = ticks(0, 0.1, 0.2, wild, 0.4, 0.5)
    assert (last.trajectory, last.stretch) == (first.trajectory, first.stretch) and last.doubt < 0.01


def test_a_lasting_step_back_is_a_new_trajectory_and_a_gap_only_a_new_stretch():
    found = ticks(0, 0.1, 10, 10.1, 0, 0.1)
    assert [each.trajectory for each in found] == [0, 0, 0, 0, 1, 1]
    assert [each.stretch for each in found] == [0, 0, 1, 1, 2, 2] and "backwards" in found[4].cause


def test_frames_that_are_delivered_together_are_a_period_apart():
    found = ticks(0, 0.1, 0.2, 0.399, 0.4, 0.5)
    np.testing.assert_allclose(np.diff([each.seconds for each in found])[3:], 0.1)
    assert found[3].doubt > 0.9 and found[4].doubt > 0.9 and found[5].doubt < 0.01
    assert math.isinf(ticks(0, 0.001)[1].doubt)


@given(st.lists(st.sampled_from([-50, -2, -0.3, 0, 0.001, 0.1, 0.1, 0.1, 1, 2.9, 50]), max_size=30))
def test_time_always_grows_within_a_stretch(intervals):
    latest = {}
    for tick in filter(None, ticks(*np.cumsum(intervals))):
        assert tick.seconds > latest.get(tick.stretch, -1)
        latest[tick.stretch] = tick.seconds

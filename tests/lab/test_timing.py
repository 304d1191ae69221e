import pytest

from nearish.lab.timing import frontier, speed_at

POINTS = [(0.9, 1000), (0.85, 900), (1.0, 10), (1.0, 5), (0.8, 2000)]


def test_the_frontier_drops_beaten_points():
    assert frontier(POINTS) == [(0.8, 2000), (0.9, 1000), (1.0, 10)]


@pytest.mark.parametrize(("recall", "speed"), [(0.5, 2000), (0.9, 1000), (0.95, 100), (1.0, 10)])
def test_speed_is_interpolated_on_a_log_scale(recall, speed):
    assert speed_at(POINTS, recall) == pytest.approx(speed)


def test_a_recall_that_nothing_reaches_has_no_speed():
    assert speed_at(POINTS[:2], 0.95) is None

"""The candidates that overlapping leaves give, against a scan."""

import numpy as np
import oracle
import pytest

from nearish.jobs import Job
from nearish.kinds.leaves import Carving, candidates

HOW = Carving((8, 3), 32, 6)
POINTS = oracle.clustered(4000, 48)


def found_among(points, nodes, threads=1):
    """Each node's candidates, which are other nodes or −1."""
    found = candidates(points, nodes.astype(np.int32), HOW, Job(threads), "")[0]
    assert found.shape == (len(nodes), HOW.width)
    assert np.isin(found, np.append(nodes, -1)).all() and (found != nodes[:, None]).all()
    return found


def share_of_nearest(found, points, nodes):
    nearest = nodes[oracle.scan(points[nodes], points[nodes[:300]], "euclidean", 4)[0][:, 1:]]
    return (found[:300, :, None] == nearest[:, None]).any(axis=1).mean()


@pytest.mark.parametrize("count", [257, 300, 2000])
def test_the_nearest_are_among_the_candidates(count):
    nodes = 2 * np.arange(count) + 1
    assert share_of_nearest(found_among(POINTS, nodes), POINTS, nodes) > 0.95


@pytest.mark.parametrize("points", [POINTS * 1e-12, POINTS * 1e15, POINTS + 1e4], ids=["tiny", "huge", "offset"])
def test_the_scale_and_the_origin_do_not_matter(points):
    nodes = np.arange(len(points))
    assert share_of_nearest(found_among(points, nodes), points, nodes) > 0.95


def test_the_widest_points_do_not_overflow_16_bits():
    signs, nodes = np.sign(oracle.clustered(1000, 512, spread=0.1)), np.arange(1000)
    points = signs * (1 + 0.1 * oracle.gaussian(1000, 512))
    assert share_of_nearest(found_among(points, nodes), points, nodes) > 0.95


def test_points_whose_squares_overflow_are_only_left_out():
    points, nodes = POINTS.copy(), np.arange(len(POINTS))
    points[[1000, 3999]] = 1e30
    assert share_of_nearest(found_among(points, nodes), points, nodes[:1000]) > 0.5


def test_points_that_no_leader_tells_apart_still_get_candidates():
    assert (found_among(np.ones((3000, 16), np.float32), np.arange(3000)) >= 0).any(axis=1).mean() > 0.99


def test_they_are_the_same_on_any_number_of_threads():
    points, nodes = oracle.clustered(9000, 16), np.arange(9000)
    np.testing.assert_array_equal(found_among(points, nodes, 1), found_among(points, nodes, 3))

import numpy as np
import torch

from trainer.learning.graph import NeighbourGraph, find_originals, nearest_neighbours


def clusters(members, spacing=20):
    points = torch.randn(len(members), 5, generator=torch.Generator().manual_seed(0))
    return points + spacing * torch.tensor(members)[:, None]


def test_neighbours_come_from_the_same_cluster_and_exclude_the_window_itself():
    members = np.arange(1200) % 3
    found = nearest_neighbours(clusters(members), 8)
    assert (members[found] == members[:, None]).all()
    assert (found != np.arange(1200)[:, None]).all()


def test_a_duplicate_maps_to_its_first_copy_and_a_labelled_window_is_always_its_own():
    points = clusters(np.arange(400), spacing=5).repeat(3, 1)
    labelled = np.isin(np.arange(1200), [407, 807])
    expected = np.arange(1200) % 400
    expected[[7, 407, 807]] = 407, 407, 807
    assert (find_originals(points.double(), labelled, 0.1) == expected).all()


def test_labels_fill_their_own_cluster_and_reach_no_other():
    members = np.arange(300) % 3
    labels = np.append([0, 1], np.full(298, -1))
    propagated = NeighbourGraph(clusters(members), labels, 0.0).propagated_labels
    assert (propagated == np.where(members == 2, -1, members)).all()


def test_copies_of_one_window_are_not_each_others_neighbours():
    points = clusters(np.zeros(60, dtype=int))
    points = torch.cat([points, points[-1:].repeat(40, 1)])
    labels = np.append([0], np.full(99, -1))
    is_copy = (np.arange(100) >= 59).astype(float)
    graph = NeighbourGraph(points, labels, 0.1)
    assert (graph.local_mean(is_copy)[59:] == 0).all()
    assert (graph.propagated_labels == 0).all()

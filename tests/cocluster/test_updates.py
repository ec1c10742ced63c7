"""The objective and the sweeps, against slow and direct computations on dense matrices."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import rel_entr

from sclapa_cli.cocluster.objective import AXES, SMOOTHING, Objective, Weights
from sclapa_cli.cocluster.shares import Shares
from sclapa_cli.cocluster.updates import SWEEP_ORDER, axis_profiles, fit, item_costs, sweep

SIZES = {"target_cells": 24, "source_cells": 18, "linked_features": 15, "unlinked_features": 9}
seeds = st.integers(0, 2**32 - 1)
weights = st.sampled_from([0, 0.1, 1, 5, 100])
quick = settings(max_examples=40, deadline=None, derandomize=True)


def problem(seed, weights, density=1.0):
    rng = np.random.default_rng(seed)
    matrices = {}
    for name, axes in AXES.items():
        shape = [SIZES[axis] for axis in axes]
        values = rng.gamma(0.7, size=shape) * (rng.random(shape) < density)
        values[0, 0] = 1
        matrices[name] = Shares(sparse.csr_matrix(values, dtype=np.float32))
    clusters = {x: rng.permutation(n) % rng.integers(2, 5) for x, n in SIZES.items()}
    return Objective(matrices, weights, np.array([[0, 1], [1, 0]])), clusters


def dense(objective, clusters, name):
    """p(cell, feature), the clusters of its rows and columns, and their table."""
    shares = objective.matrices[name].values.toarray().astype(float)
    shares /= shares.sum()
    rows, columns = (clusters[axis] for axis in AXES[name])
    table = np.zeros((rows.max() + 1, columns.max() + 1))
    for (cell, feature), share in np.ndenumerate(shares):
        table[rows[cell], columns[feature]] += share
    return shares, rows, columns, table


def direct_objective(objective, clusters):
    total, profiles = 0, {}
    for name in AXES:
        shares, rows, columns, table = dense(objective, clusters, name)
        cells, features = shares.sum(1) / table.sum(1)[rows], shares.sum(0) / table.sum(0)[columns]
        approximation = table[np.ix_(rows, columns)] * np.outer(cells, features)
        total += objective.weights.of(name) * rel_entr(shares, approximation).sum()
        scaled = table / table.sum(1, keepdims=True)
        profiles[name] = (1 - SMOOTHING) * scaled + SMOOTHING / table.shape[1]
    mismatch = [rel_entr(profiles["target"][t], profiles["source"][s]) for t, s in objective.pairs]
    return total + objective.weights.match * np.sum(mismatch) / len(mismatch)


def direct_costs(objective, clusters, axis):
    """Σ weight · p(item) · KL(p(others | item) ‖ q(others | cluster)), as in the paper."""
    costs = np.zeros((SIZES[axis], clusters[axis].max() + 1))
    for name in (name for name, axes in AXES.items() if axis in axes):
        shares, rows, columns, table = dense(objective, clusters, name)
        if axis == AXES[name][1]:
            shares, columns, table = shares.T, rows, table.T
        for item, cluster in np.ndindex(costs.shape):
            model = (table[cluster] / table[cluster].sum() / table.sum(0))[columns] * shares.sum(0)
            mass = shares[item].sum()
            divergence = rel_entr(shares[item] / mass, model).sum()
            costs[item, cluster] += objective.weights.of(name) * mass * divergence
    return costs


@quick
@given(seeds, weights, weights, weights)
def test_the_objective_is_the_sum_of_its_divergences(seed, source, unlinked, match):
    objective, clusters = problem(seed, Weights(source, unlinked, match))
    value = objective.value(objective.tables(clusters))
    assert value == pytest.approx(direct_objective(objective, clusters), rel=1e-9)


@quick
@given(seeds, st.sampled_from(SWEEP_ORDER), st.floats(0.1, 5), st.floats(0.1, 5))
def test_a_sweep_moves_each_item_to_its_least_divergence(seed, axis, source, unlinked):
    objective, clusters = problem(seed, Weights(source, unlinked))
    expected = direct_costs(objective, clusters, axis).argmin(1)
    moved, tables = sweep(objective, clusters, objective.tables(clusters), axis)
    assert set(moved) == set(clusters[axis])
    if set(expected) == set(moved):  # otherwise an item stayed to keep its cluster alive
        assert moved.tolist() == expected.tolist()
    for name in AXES:
        assert tables[name] == pytest.approx(dense(objective, clusters | {axis: moved}, name)[3])


@quick
@given(seeds, weights, weights, weights, st.sampled_from([0.03, 0.2, 1]))
def test_the_objective_never_rises_and_no_cluster_empties(seed, source, unlinked, match, density):
    objective, start = problem(seed, Weights(source, unlinked, match), density)
    fitted = fit(objective, start)
    assert all(after <= before for before, after in pairwise(fitted.history))
    assert fitted.history[-1] == pytest.approx(objective.value(objective.tables(fitted.clusters)))
    assert all(set(fitted.clusters[axis]) == set(start[axis]) for axis in start)


@quick
@given(seeds, st.sampled_from(SWEEP_ORDER))
def test_costs_are_the_slope_of_the_objective_matching_term_included(seed, axis):
    objective, clusters = problem(seed, Weights(2, 0.5, 3))
    tables, profiles = objective.tables(clusters), axis_profiles(objective, clusters, axis)
    costs, step = item_costs(profiles, objective.gradients(tables), axis)[0], 1e-6
    nudged = {name: table.copy() for name, table in tables.items()}
    for name, profile in profiles.items():
        table = nudged[name] if axis.endswith("cells") else nudged[name].T
        table[0] -= step * profile[0]
        table[1] += step * profile[0]
    slope = (objective.value(nudged) - objective.value(tables)) / step
    assert slope == pytest.approx(costs[1] - costs[0], abs=1e-5)


def test_the_matching_weight_changes_an_assignment():
    """The last cell is a little more like the first target cluster, but the source says that
    this cluster has hardly any of the second feature."""
    target = [[8, 2]] * 5 + [[1, 9]] * 5 + [[5, 5]]
    values = {"target": target, "source": [[99, 1], [20, 80]]}
    matrices = {x: Shares(sparse.csr_matrix(rows, dtype=np.float32)) for x, rows in values.items()}
    start = {
        "target_cells": np.array([0] * 5 + [1] * 5 + [0]),
        "source_cells": np.arange(2),
        "linked_features": np.arange(2),
    }
    found = [
        fit(Objective(matrices, Weights(1, 0, match), np.array([[0, 0], [1, 1]])), start)
        for match in (0, 1)
    ]
    assert found[0].clusters["target_cells"].tolist() == [0] * 5 + [1] * 5 + [0]
    assert found[1].clusters["target_cells"].tolist() == [0] * 5 + [1] * 5 + [1]


def test_zero_weights_give_plain_coclustering():
    objective, start = problem(0, Weights())
    alone = Objective({"target": objective.matrices["target"]}, Weights())
    plain = fit(alone, {axis: start[axis] for axis in AXES["target"]})
    coupled = fit(objective, start)
    assert coupled.history == pytest.approx(plain.history)
    assert coupled.clusters["target_cells"].tolist() == plain.clusters["target_cells"].tolist()

"""The caller's parts against slow, direct computations."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sclapa_cli.sites import motifs
from sclapa_cli.sites.background import plateau
from sclapa_cli.sites.confidence import confidence
from sclapa_cli.sites.evidence import tally
from sclapa_cli.sites.grid import Grid
from sclapa_cli.sites.selection import LEAST_GAP, Candidates, select_sites
from sclapa_cli.sites.tails import CLUSTER_RADIUS, cluster_tails

DENSITY = np.exp(-0.5 * ((np.arange(24) - 11) / 4) ** 2)
DENSITY /= DENSITY.sum()


def grid_of(size, junctions=()):
    links = np.eye(size, k=-1, dtype=np.float32)
    for acceptor, donor, share in junctions:
        links[acceptor, acceptor - 1], links[acceptor, donor] = 1 - share, share
    starts = 10 * np.arange(size)
    return Grid(starts, starts + 10, sparse.csr_array(links))


def dense_footprints(grid):
    links = grid.upstream.toarray()
    return sum(value * np.linalg.matrix_power(links, step) for step, value in enumerate(DENSITY))


def test_footprints_are_powers_of_the_link_matrix():
    grid = grid_of(90, [(70, 40, 0.7), (35, 10, 0.5), (78, 50, 1)])
    offsets, bins, steps, shares = grid.footprints(np.arange(90), len(DENSITY))
    walked = sparse.csr_array((shares * DENSITY[steps], bins, offsets), (90, 90))
    assert walked.toarray() == pytest.approx(dense_footprints(grid), abs=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_the_search_finds_the_best_subset(seed):
    rng = np.random.default_rng(seed)
    grid, bins = grid_of(80, [(52, 30, 0.8)] * (seed % 2)), np.arange(50, 72)
    design = dense_footprints(grid)[bins]
    true = rng.choice(len(bins), 1 + seed % 3, replace=False)
    counts = rng.poisson(0.2 + rng.uniform(50, 600, len(true)) @ design[true])
    variances, costs = counts + 1.0, rng.uniform(4, 7, len(bins))
    rows = design.any(axis=0)
    scale = variances[rows] ** -0.5

    def fitted(subset):
        columns = np.vstack([design[list(subset)][:, rows], np.ones(rows.sum())]) * scale
        weights, (misfit,), *_ = np.linalg.lstsq(columns.T, counts[rows] * scale)
        allowed = (weights[:-1] > 0).all() and (np.diff(subset) >= LEAST_GAP).all()
        return misfit / 2 + costs[list(subset)].sum() if allowed else np.inf, weights[:-1]

    candidates = Candidates(bins, costs, np.full(len(bins), -1))
    footprints = grid.footprints(bins, len(DENSITY))
    weights, _ = select_sites(candidates, footprints, DENSITY, counts, variances)
    chosen = np.flatnonzero(weights)
    subsets = (each for size in (1, 2, 3) for each in combinations(range(len(bins)), size))
    assert fitted(chosen)[0] <= min(fitted(each)[0] for each in subsets) + 0.5
    assert weights[chosen] == pytest.approx(fitted(chosen)[1], rel=0.01)


def test_a_long_chain_of_sites_is_found_across_blocks():
    grid, true = grid_of(900), np.arange(40, 880, 17)
    counts = np.convolve(np.bincount(true, minlength=900)[::-1] * 500, DENSITY)[:900][::-1]
    bins = np.arange(900)
    candidates = Candidates(bins, np.full(900, 6.0), np.full(900, -1))
    footprints = grid.footprints(bins, len(DENSITY))
    weights, _ = select_sites(candidates, footprints, DENSITY, counts, counts + 1)
    assert np.flatnonzero(weights) == pytest.approx(true, abs=1)


def test_a_plateau_is_background_over_a_junction_and_a_peak_is_not():
    counts = np.zeros(700)
    counts[100:170] = counts[300:380] = 9
    counts[500:524] = 500 * DENSITY
    level = plateau(grid_of(700, [(300, 169, 0.9)]), counts, len(DENSITY))
    assert level[[100, 169, 300, 379]] == pytest.approx(9, rel=0.1)
    assert not level[[50, 230, 510]].any()


@pytest.mark.parametrize("seed", range(5))
def test_tail_clusters_are_apart_and_hold_every_tail(seed):
    tails = np.sort(np.random.default_rng(seed).integers(-900, 900, 150))
    clusters = cluster_tails(tails, np.empty(0, int))
    assert np.diff(clusters.places).min() > CLUSTER_RADIUS
    assert clusters.molecules.sum() == len(tails)
    assert set(clusters.places) <= set(tails)


def test_motifs_equal_a_search_of_the_text():
    rng = np.random.default_rng(0)
    flanks = rng.choice(
        np.frombuffer(b"ACGTN", np.uint8), (300, 101), p=[0.55, 0.1, 0.1, 0.2, 0.05]
    )
    for row, signal, run in zip(
        flanks, motifs.best_signal(flanks), motifs.a_run_score(flanks), strict=True
    ):
        text = row.tobytes().decode()
        ranks = [rank for rank, each in enumerate(motifs.SIGNALS) if each in text[10:47]]
        assert signal == min(ranks, default=motifs.NO_SIGNAL)
        parts = (text[first:last] for first, last in combinations(range(35, 82), 2))
        assert run == max(2.5 * part.count("A") - 1.5 * len(part) for part in parts)
        starts = [at for at in range(96) if text[at : at + 6] in ("AATAAA", "ATTAAA")]
        assert list(motifs.find_signals(row)) == starts


def test_a_tally_leaves_out_molecules_with_no_feature_or_no_cell():
    features, cells = np.array([2, 0, 2, -1, 1, 2]), np.array([5, 1, 5, 3, -1, 0], np.int32)
    assert np.transpose(tally(features, cells)).tolist() == [[0, 1, 1], [2, 0, 1], [2, 5, 2]]


def test_lacking_a_signal_counts_little_where_sure_sites_lack_it_too():
    def doubtful_site_among(signal):
        evidence = {"umis": 40, "fit": 12, "a_run": 2, "local_share": 1, "annotated_end": False}
        sites = pd.DataFrame(
            {"signal": ["none", *[signal] * 200], "tail_evidence": [0, *[20] * 200], **evidence}
        )
        return confidence(sites, tail_rate=0.005, intronic_share=0)[0]

    assert doubtful_site_among("AATAAA") < 0.3 < 0.5 < doubtful_site_among("none")

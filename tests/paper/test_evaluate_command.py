import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from tests.paper.test_indices import by_definition


def write(path, labels):
    path.write_text("cell\tcluster\n" + "".join(f"{cell}\t{x}\n" for cell, x in labels.items()))
    return path


@pytest.fixture
def truth(tmp_path):
    return write(tmp_path / "truth.tsv", dict(zip("abcdef", "xxxyyy", strict=True)))


def test_cells_are_joined_by_name_and_the_rest_reported(sclapa, evaluate, tmp_path, truth):
    cells = {"e-1": 2, "a-1": 1, "z-1": 1, "y-1": 1, "d-1": 2, "b-1": 1, "c-1": 1}
    labels = write(tmp_path / "labels.tsv", cells)
    scores = evaluate(labels, "--truth", truth)
    assert (scores["ari"], scores["nmi"], scores["jaccard"], scores["cells"]) == (1, 1, 1, 5)
    assert scores["contingency"] == {"1": {"x": 3, "y": 0}, "2": {"x": 0, "y": 2}}
    assert list(scores["dropped"].values()) == [2, 1]
    result = sclapa("evaluate", labels, "--truth", truth)
    assert "left out 2 labelled cells" in result.stderr
    assert ["ari", "1.0000"] in [line.split() for line in result.stdout.splitlines()]


def test_several_files_are_ranked_on_their_shared_cells(sclapa, tmp_path, truth):
    poor = write(tmp_path / "poor.tsv", dict(zip("abcdef", "121212", strict=True)))
    good = write(tmp_path / "good.tsv", dict(zip("edcba", ["=1", "=1", 2, 2, 2], strict=True)))
    lines = sclapa("evaluate", poor, good, "--truth", truth, "-o", tmp_path / "out").stdout.split(
        "\n"
    )
    assert "good.tsv" in lines[1] and "poor.tsv" in lines[2]
    table = pd.read_csv(tmp_path / "out/indices.tsv", sep="\t")
    assert table[["rank", "labels", "cells"]].to_numpy().tolist() == [
        [1, str(good), 5],
        [2, str(poor), 5],
    ]
    assert (tmp_path / "out/contingency.tsv").read_text() == "cluster\tx\ty\n2\t3\t0\n'=1\t0\t2\n"


def test_no_shared_cell_is_an_error_with_a_name_from_each_side(sclapa, tmp_path, truth):
    labels = write(tmp_path / "labels.tsv", {"p": 1, "q": 2})
    error = sclapa("evaluate", labels, "--truth", truth, code=1).stderr
    assert "truth.tsv" in error and "'a'" in error and "'p'" in error


@pytest.mark.parametrize("source", ["distance", "default", "paper"])
def test_internal_indices_on_each_kind_of_graph(sclapa, evaluate, three_types, tmp_path, source):
    graph, layers = tmp_path / "graph.h5ad", [three_types / "ge.h5ad", three_types / "pa.h5ad"]
    if source == "distance":
        sclapa("distance", layers[0], "-o", graph)
    else:
        sclapa("fuse", *layers, "--preset", source, "-o", graph)
    content = anndata.read_h5ad(graph)
    rng = np.random.default_rng(0)
    some, labels = rng.permutation(150)[:120], rng.integers(3, size=120)
    if source == "default":
        distances = cdist(content.obsm["X_joint"], content.obsm["X_joint"])
    elif source == "paper":
        distances = 1 / (1 + content.obsp["connectivities"].toarray().astype(float))
    else:
        distances = content.obsp["distances"]
    path = write(tmp_path / "labels.tsv", dict(zip(content.obs_names[some], labels, strict=True)))
    expected = by_definition(distances[np.ix_(some, some)], labels)
    scores = evaluate(path, "--graph", graph)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_without_a_truth_one_cluster_does_not_win(sclapa, evaluate, three_types, tmp_path):
    sclapa("distance", three_types / "ge.h5ad", "--nearest", 20, "-o", tmp_path / "d.h5ad")
    one = write(tmp_path / "one.tsv", {f"cell{i}": 1 for i in range(150)})
    mixed = write(tmp_path / "mixed.tsv", {f"cell{i}": i % 3 for i in range(150)})
    true = three_types / "labels.tsv"
    results = evaluate(one, mixed, true, "--graph", tmp_path / "d.h5ad")["results"]
    assert [row["labels"] for row in results] == [str(true), str(mixed), str(one)]
    assert results[0]["dunn"] is None

"""The figures that scLAPA's user guide prints for its hypothalamus data."""

import anndata
import numpy as np
import pytest


@pytest.fixture(scope="module")
def hypothalamus(data):
    return data / "paired" / "hypothalamus"


@pytest.fixture(scope="module")
def outputs(sclapa, hypothalamus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    genes, sites = hypothalamus / "ge.h5ad", hypothalamus / "pa.h5ad"
    sclapa("distance", sites, "--metric", "pearson", "-o", folder / "sites.h5ad")
    sclapa("fuse", genes, sites, "--preset", "paper", "-o", folder / "fused.h5ad")
    sclapa("fuse", genes, folder / "sites.h5ad", "--preset", "paper", "-o", folder / "mixed.h5ad")
    return folder


def test_site_distances(outputs):
    distances = anndata.read_h5ad(outputs / "sites.h5ad").obsp["distances"]
    expected = [0.9076725, 0.4434940, 0.9019272]
    np.testing.assert_allclose(distances[[0, 0, 1], [1, 2, 2]], expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["fused.h5ad", "mixed.h5ad"])
def test_fused_matrix(outputs, name):
    fused = anndata.read_h5ad(outputs / name).obsp["connectivities"].toarray()
    expected = [0.0008185671, 0.0004694652, 0.0333463433, 0.0005650480]
    np.testing.assert_allclose(fused[[0, 0, 0, 1], [0, 1, 2, 2]], expected, rtol=0, atol=1e-8)


def test_louvain(sclapa, evaluate, outputs, hypothalamus):
    sclapa("cluster", outputs / "fused.h5ad", "-o", outputs / "louvain.tsv")
    scores = evaluate(outputs / "louvain.tsv", "--truth", hypothalamus / "labels.tsv")
    expected = {
        "ari": 0.9845614,
        "nmi": 0.9756830,
        "jaccard": 0.9760239,
        "purity": 0.9807428,
        "rand": 0.9948049,
        "fowlkes_mallows": 0.9878699,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("method", "ari", "tolerance"),
    [("spectral", 0.9260780, 0.01), ("hierarchical", 0.9315414, 1e-4), ("kmeans", 0.9269895, 0.01)],
)
def test_seven_clusters(sclapa, evaluate, outputs, hypothalamus, method, ari, tolerance):
    labels = outputs / f"{method}.tsv"
    sclapa("cluster", outputs / "fused.h5ad", "--method", method, "-k", 7, "-o", labels)
    scores = evaluate(labels, "--truth", hypothalamus / "labels.tsv")
    assert scores["ari"] == pytest.approx(ari, abs=tolerance)

"""scLAPA's fusion written out in dense NumPy: the oracle of tests, and the peer in timings.

`python -m benchmarks.dense_recipe GE PA OUT.npy` runs it from raw counts.
"""

import sys

import anndata
import numpy as np

NEIGHBOURS, SIGMA, ROUNDS = 20, 0.5, 10


def affinities(distances: np.ndarray, neighbours: int) -> np.ndarray:
    reach = np.sort(distances, axis=1)[:, 1 : neighbours + 1].mean(axis=1)
    deviation = SIGMA * (reach[:, None] + reach + distances) / 3
    return np.exp(-0.5 * (distances / deviation) ** 2) / (deviation * np.sqrt(2 * np.pi))


def normalised(matrix: np.ndarray) -> np.ndarray:
    matrix = matrix / (2 * (matrix.sum(axis=1) - matrix.diagonal()))[:, None]
    np.fill_diagonal(matrix, 0.5)
    return (matrix + matrix.T) / 2


def largest_in_rows(matrix: np.ndarray, count: int) -> np.ndarray:
    kept = np.where(matrix >= np.sort(matrix, axis=1)[:, -count, None], matrix, 0)
    return kept / kept.sum(axis=1, keepdims=True)


def fuse(distances: list[np.ndarray], neighbours: int = NEIGHBOURS) -> np.ndarray:
    layers = [normalised(affinities(layer, neighbours)) for layer in distances]
    local = [largest_in_rows(layer, min(neighbours, len(layer))) for layer in layers]
    for _ in range(ROUNDS):
        total = sum(layers)
        layers = [
            normalised(own @ ((total - layer) / (len(layers) - 1)) @ own.T)
            for own, layer in zip(local, layers, strict=True)
        ]
    fused = normalised(sum(layers) / len(layers))
    np.fill_diagonal(fused, np.median(fused))
    fused /= fused.sum(axis=1, keepdims=True)
    return fused + fused.T


def fuse_counts(genes: np.ndarray, sites: np.ndarray) -> np.ndarray:
    layers = np.log1p(genes / genes.sum(axis=1, keepdims=True) * 1e4), np.log2(sites + 1.0)
    return fuse([1 - np.corrcoef(layer) for layer in layers])


if __name__ == "__main__":
    ge, pa, output = sys.argv[1:]
    np.save(output, fuse_counts(*(anndata.read_h5ad(path).X.toarray() for path in (ge, pa))))

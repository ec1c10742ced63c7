"""DESeq2, through PyDESeq2, on counts summed by sample or over random pools of cells."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse

from sclapa_cli.evaluation.contrasts import Sides, group_sums

POOLS = 8  # a side; enough to estimate a dispersion, while DESeq2's time grows with the columns
MIN_MOLECULES = 10  # DESeq2's recommended filter


def deseq2_test(sides: Sides) -> tuple[np.ndarray, np.ndarray]:
    """The log2 fold change and Wald p of each feature; NaN for those with too few molecules."""
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    sums = np.vstack([sides.group, sides.reference])
    sizes = [len(sides.group), len(sides.reference)]
    design = pd.DataFrame({"side": np.repeat(["group", "reference"], sizes)}).rename(index=str)
    if sides.paired:
        design["pair"] = np.tile(np.arange(sizes[0]), 2).astype(str)
    tested = sums.sum(axis=0) >= MIN_MOLECULES
    filled = sums[:, tested].sum(axis=1) > 0
    results = np.full((2, sums.shape[1]), np.nan)
    if design["side"][filled].nunique() < 2 or filled.sum() <= len(design.columns) + 1:
        return results[0], results[1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its optimisers warn of each feature that they retry
        data = DeseqDataSet(
            counts=pd.DataFrame(sums[:, tested].astype(np.int64), index=design.index)[filled],
            metadata=design[filled],
            design="~" + " + ".join(design.columns),
            size_factors_fit_type="poscounts",
            refit_cooks=False,
            n_cpus=1,
            quiet=True,
        )
        data.deseq2()
        wald = DeseqStats(
            data, ["side", "group", "reference"], independent_filter=False, n_cpus=1, quiet=True
        )
        wald.summary()
    results[0, tested] = wald.results_df["log2FoldChange"]
    results[1, tested] = wald.results_df["pvalue"]
    return results[0], results[1]


def pool_cells(counts: sparse.csr_matrix, inside: np.ndarray, seed: int) -> Sides:
    """Deal each side's cells into pools, which then differ only as cells do."""
    random = np.random.default_rng(seed)

    def pools(cells: np.ndarray) -> np.ndarray:
        pool = np.full(counts.shape[0], -1)
        pool[random.permutation(cells)] = np.arange(len(cells)) % POOLS
        return group_sums(counts, pool, min(POOLS, len(cells)))

    return Sides(pools(np.flatnonzero(inside)), pools(np.flatnonzero(~inside)), paired=False)

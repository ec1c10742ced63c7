"""Batch correction of components with Harmony."""

import numpy as np
import pandas as pd

CELLS_PER_CLUSTER = 30  # Harmony's own rule for its number of soft clusters
CLUSTER_RANGE = (2, 100)


def harmonise(components: np.ndarray, batches: pd.Series, seed: int) -> np.ndarray:
    import harmonypy

    corrected = harmonypy.run_harmony(
        components,
        {"batch": pd.factorize(batches, use_na_sentinel=False)[0]},
        "batch",
        nclust=int(np.clip(len(components) // CELLS_PER_CLUSTER, *CLUSTER_RANGE)),
        random_state=seed,
        verbose=False,
        ncores=1,
    )
    return np.ascontiguousarray(corrected.Z_corr, np.float32)

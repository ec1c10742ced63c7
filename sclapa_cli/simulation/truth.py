"""The answers to a simulated experiment, as tables."""

import numpy as np
import pandas as pd

from sclapa_cli.simulation.expression import Kind
from sclapa_cli.simulation.genome import gene_id
from sclapa_cli.simulation.library import Library


def truth_tables(library: Library, source_umis: np.ndarray) -> dict[str, pd.DataFrame]:
    """Tabulate `sites`, `decoys`, `genes` and `labels`, given each source's molecules in cells."""
    sources, genome = library.expression.sources, library.genome
    gene_ids = np.array([gene_id(gene) for gene in range(len(genome.genes))])
    contig, position = genome.locate(sources["end"].to_numpy())
    places = pd.DataFrame(
        {
            "chrom": np.array(genome.contig_names)[contig],
            "position": position + 1,
            "strand": np.where(sources["forward"], "+", "-"),
            "gene_id": gene_ids[sources["gene"]],
            "umis": source_umis,
        }
    )
    places.insert(
        0,
        "site_id",
        places["chrom"].str.cat([places["position"].astype(str), places["strand"]], sep=":"),
    )
    sites = places.assign(annotated=sources["annotated"])[sources["kind"] == Kind.SITE]
    by_gene = sites.groupby("gene_id")
    gaps = pd.concat([by_gene["position"].diff(step).abs() for step in (1, -1)], axis=1)
    genes = by_gene.agg(sites=("umis", "size"), umis=("umis", "sum")).reset_index()
    return {
        "sites": sites.assign(nearest_site=gaps.min(axis=1).astype("Int64")),
        "decoys": places[sources["kind"] == Kind.DECOY],
        "genes": genes.assign(shifted=library.expression.shifted),
        "labels": _labels(library),
    }


def _labels(library: Library) -> pd.DataFrame:
    cells, types = library.options.cells, library.options.cell_types
    names = [f"type{number}" for number in range(1, types - 1)]
    names += [f"type{types - 1}a", f"type{types - 1}b"]
    labels = {
        "cell": [f"{row.tobytes().decode()}-1" for row in library.droplets.barcodes[:cells]],
        "cluster": np.array(names)[library.droplets.groups[:cells]],
    }
    return pd.DataFrame(labels).sort_values("cell")

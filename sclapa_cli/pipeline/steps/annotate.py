"""The annotate step: sites and a gene annotation in, sites with genes out."""

from pathlib import Path
from typing import Any

from sclapa_cli.formats.annotation import read_annotation
from sclapa_cli.formats.contigs import match_contigs
from sclapa_cli.formats.ownership import refuse_to_overwrite
from sclapa_cli.formats.sites import FORMAT_VERSION, read_sites, write_sites
from sclapa_cli.formats.summary import provenance, sidecar, write_json
from sclapa_cli.sites.annotation import annotate_sites
from sclapa_cli.sites.annotation_options import AnnotateOptions
from sclapa_cli.sites.regions import REGIONS


def annotate(sites: Path, gtf: Path, output: Path, options: AnnotateOptions) -> dict[str, Any]:
    refuse_to_overwrite(output, [sites, gtf])
    table = read_sites(sites, every_row=True)
    annotation = read_annotation(gtf)
    contigs = annotation.transcripts["chrom"].unique()
    names = match_contigs(table["chrom"].unique(), contigs, sites, other=gtf.name)
    chrom = table["chrom"].map(names).fillna("")
    annotated = annotate_sites(table.assign(chrom=chrom), annotation, options)
    annotated["chrom"] = table["chrom"]
    regions = annotated["region"].value_counts()
    summary = provenance("annotate", options) | {
        "format_version": FORMAT_VERSION,
        "sites": len(annotated),
        "sites_on_contigs_without_genes": int((chrom == "").sum()),
        "genes": annotated["gene_id"][annotated["gene_id"] != ""].nunique(),
        "regions": {region: int(regions.get(region, 0)) for region in REGIONS},
    }
    write_sites(annotated, output)
    write_json(sidecar(output), summary)
    return summary

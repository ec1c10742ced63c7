"""Weigh each site's evidence into one confidence, and say why a site is rejected.

The confidence is a logistic function of a sum of log odds. The weights are set by hand from what
is known of true sites; they order sites well, but the result is not a calibrated probability.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from sclapa_cli.sites.motifs import CANONICAL, SIGNALS
from sclapa_cli.sites.options import CallOptions

PRIMING, INTRONIC = "internal_priming", "intronic"
FEW_UMIS, FEW_CELLS, LOW_CONFIDENCE = "few_umis", "few_cells", "low_confidence"

BASE_ODDS = -2.0
FIT_WEIGHT, MOST_FIT = 0.9, 60  # past that, a deeper peak is no likelier to be a true site
TAIL_WEIGHT = 1.1
MISSING_TAIL_WEIGHT = 0.5
# About 70% of true sites have a canonical signal and 15% none; 4% and 75% of other places do.
SIGNAL_ODDS = dict.fromkeys(SIGNALS, 0.2) | dict.fromkeys(SIGNALS[:CANONICAL], 2.2)
SIGNAL_ODDS |= {"none": -0.8, "": 0.0}
ANNOTATED_ODDS = 1.5
MINOR_SHARE = 0.1  # a tailless site below this share of its locus's main site may be a shoulder
HARMLESS_A_RUN, A_RUN_WEIGHT = 4.5, 0.5
# The A-run score that marks priming, by how many of signal and annotated end vouch for a site.
PRIMING_A_RUN = np.array([6.0, 8.0, 12.0])
INSIDE_GENE_ODDS = {"intron": -3.0, "CDS": -1.5, "5UTR": -2.0}
NUCLEAR_WEIGHT = 4.0  # times the intronic share of molecules: most intronic peaks are then priming


def confidence(sites: pd.DataFrame, tail_rate: float, intronic_share: float) -> pd.Series:
    """Score sites from their evidence, and from their `region` if there is one."""
    tailless = sites["tail_evidence"] == 0
    odds = (
        BASE_ODDS
        + FIT_WEIGHT * np.log1p(sites["fit"].clip(upper=MOST_FIT))
        + TAIL_WEIGHT * np.log1p(sites["tail_evidence"])
        - MISSING_TAIL_WEIGHT * tailless * np.log1p(tail_rate * sites["umis"])
        + tailless * np.log(sites["local_share"].clip(1e-3, MINOR_SHARE) / MINOR_SHARE)
        + sites["signal"].map(SIGNAL_ODDS)
        + ANNOTATED_ODDS * sites["annotated_end"]
        - A_RUN_WEIGHT * (sites["a_run"] - HARMLESS_A_RUN).clip(lower=0)
    )
    if "region" in sites:
        inside = sites["region"].map(INSIDE_GENE_ODDS).fillna(0)
        inside -= NUCLEAR_WEIGHT * intronic_share * (sites["region"] == "intron")
        odds += inside * ~sites["annotated_end"]
    return expit(odds)


def rejection(sites: pd.DataFrame, options: CallOptions, cells: int) -> pd.Series:
    """The first reason against each site, or an empty string."""
    vouchers = sites["signal"].isin(SIGNALS[:CANONICAL]).astype(int) + sites["annotated_end"]
    priming = sites["a_run"] >= PRIMING_A_RUN[vouchers]
    doubtful = ~priming & (sites["confidence"] < options.min_confidence)
    reasons = {
        PRIMING: priming & (not options.keep_priming),
        INTRONIC: doubtful & (sites.get("region", "") == "intron"),
        **depth_reasons(sites, options, cells),
        LOW_CONFIDENCE: doubtful,
    }
    return first_reason(reasons)


def depth_reasons(sites: pd.DataFrame, options: CallOptions, cells: int) -> dict[str, pd.Series]:
    return {
        FEW_UMIS: sites["umis"] < options.min_umis,
        FEW_CELLS: sites["cells"] < options.cells_needed(cells),
    }


def first_reason(reasons: dict[str, pd.Series]) -> pd.Series:
    table = pd.DataFrame(reasons)
    return table.idxmax(axis=1).where(table.any(axis=1), "")

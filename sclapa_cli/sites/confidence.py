"""Weigh each site's evidence into one confidence, and say why a site is rejected.

The confidence is a logistic function of a sum of log odds. The weights are fixed from what
is known of true sites; they order sites well, but the result is not a calibrated probability.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from sclapa_cli.sites.motifs import CANONICAL, SIGNALS
from sclapa_cli.sites.options import CallOptions

PRIMING, INTRONIC = "internal_priming", "intronic"
FEW_UMIS, FEW_CELLS, LOW_CONFIDENCE = "few_umis", "few_cells", "low_confidence"

BASE_ODDS = -2.0
FIT_WEIGHT, MOST_FIT = 0.9, 60  # past that, a deeper peak is no likelier to be a true site
TAIL_WEIGHT = 1.1
MISSING_TAIL_WEIGHT = 0.8
# Shares with a canonical signal, a variant and none: at a mammal's sites, and anywhere else.
USUAL_SIGNALS, CHANCE_SIGNALS = np.array([0.7, 0.15, 0.15]), np.array([0.05, 0.25, 0.7])
SIGNAL_KIND = {signal: int(rank >= CANONICAL) for rank, signal in enumerate(SIGNALS)} | {"none": 2}
PRIOR_SITES = 20  # the weight of those shares against what a sample shows
SIGNAL_WEIGHT = 0.75  # under 1, since the search already leans towards signals
TRUSTED_TAILS, CLEAR_FIT = 5.0, 12.0
LEAST_CONTRAST = 0.25  # in canonical signals, for them to tell true peaks from false
TRUE_SHARE_RANGE, TRUE_SHARE_WEIGHT = (0.25, 0.7), 0.6
ANNOTATED_ODDS = 1.5
MINOR_SHARE = 0.1  # of the locus's main site; less may be its shoulder, or stray molecules
TAIL_EXCUSE = 0.25  # how fast tails lift that doubt
HARMLESS_A_RUN, A_RUN_WEIGHT = 4.5, 0.5
# The A-run score that marks priming, by how many of signal and annotated end vouch for a site.
PRIMING_A_RUN = np.array([7.0, 10.0, 14.0])
LEAST_SHOWN_A_RUN = 8.5  # without a genome: a shorter run in the reads may be part of the tail
INSIDE_GENE_ODDS = {"intron": -3.0, "CDS": -1.5, "5UTR": -2.0}
NUCLEAR_WEIGHT = 4.0  # times the intronic share of molecules: most intronic peaks are then priming


def confidence(sites: pd.DataFrame, tail_rate: float, intronic_share: float) -> pd.Series:
    """Score sites from their evidence, and from their `region` if there is one."""
    tailless = sites["tail_evidence"] == 0
    minor = np.log(sites["local_share"].clip(lower=1e-3) / MINOR_SHARE)
    odds = (
        BASE_ODDS
        + FIT_WEIGHT * np.log1p(sites["fit"].clip(upper=MOST_FIT))
        + TAIL_WEIGHT * np.log1p(sites["tail_evidence"])
        - MISSING_TAIL_WEIGHT * tailless * np.log1p(tail_rate * sites["umis"])
        + (minor + TAIL_EXCUSE * sites["tail_evidence"]).clip(upper=0)
        + _learnt_odds(sites)
        + ANNOTATED_ODDS * sites["annotated_end"]
        - A_RUN_WEIGHT * (sites["a_run"] - HARMLESS_A_RUN).clip(lower=0)
    )
    if "region" in sites:
        inside = sites["region"].map(INSIDE_GENE_ODDS).fillna(0)
        inside -= NUCLEAR_WEIGHT * intronic_share * (sites["region"] == "intron")
        odds += inside * ~sites["annotated_end"]
    return expit(odds)


def _learnt_odds(sites: pd.DataFrame) -> pd.Series:
    """What a site's signal is worth in this sample, plus the odds that its peaks are sites at all.

    The surest sites show how common signals are at true ones: in plants or yeast, not very.
    Peaks without tails are a mixture of true and false, and their signals show in what ratio.
    """
    kind = sites["signal"].map(SIGNAL_KIND)
    unprimed = kind.notna() & (sites["a_run"] < PRIMING_A_RUN[0])
    trusted = (sites["tail_evidence"] >= TRUSTED_TAILS) | sites["annotated_end"]
    at_sites = _signal_shares(kind[unprimed & trusted], USUAL_SIGNALS)
    odds = kind.map(dict(enumerate(SIGNAL_WEIGHT * np.log(at_sites / CHANCE_SIGNALS)))).fillna(0)

    contrast = at_sites[0] - CHANCE_SIGNALS[0]
    if contrast < LEAST_CONTRAST:
        return odds
    open_cases = unprimed & (sites["tail_evidence"] == 0) & (sites["fit"] >= CLEAR_FIT)
    at_peaks = _signal_shares(kind[open_cases], (at_sites + CHANCE_SIGNALS) / 2)
    true_share = np.clip((at_peaks[0] - CHANCE_SIGNALS[0]) / contrast, *TRUE_SHARE_RANGE)
    return odds + TRUE_SHARE_WEIGHT * logit(true_share)


def _signal_shares(kinds: pd.Series, prior: np.ndarray) -> np.ndarray:
    seen = np.bincount(kinds.astype(int), minlength=len(prior)) + PRIOR_SITES * prior
    return seen / seen.sum()


def rejection(sites: pd.DataFrame, options: CallOptions, cells: int, has_genome: bool) -> pd.Series:
    """The first reason against each site, or an empty string."""
    vouchers = sites["signal"].isin(SIGNALS[:CANONICAL]).astype(int) + sites["annotated_end"]
    priming = sites["a_run"] >= PRIMING_A_RUN.clip(0 if has_genome else LEAST_SHOWN_A_RUN)[vouchers]
    doubtful = ~priming & (sites["confidence"] < options.min_confidence)
    reasons = {
        PRIMING: priming & (not options.keep_priming),
        INTRONIC: doubtful & (sites.get("region", "") == "intron"),
        **depth_reasons(sites, options, cells),
        LOW_CONFIDENCE: doubtful,
    }
    return first_reason(reasons)


def holds_its_molecules(rejected: pd.DataFrame) -> pd.Series:
    """The rejected sites that are peaks of their own, and not a true site's shoulder."""
    is_major = (rejected["reason"] == LOW_CONFIDENCE) & (rejected["local_share"] >= 2 * MINOR_SHARE)
    return is_major | rejected["reason"].isin([PRIMING, INTRONIC])


def depth_reasons(sites: pd.DataFrame, options: CallOptions, cells: int) -> dict[str, pd.Series]:
    return {
        FEW_UMIS: sites["umis"] < options.min_umis,
        FEW_CELLS: sites["cells"] < options.cells_needed(cells),
    }


def first_reason(reasons: dict[str, pd.Series]) -> pd.Series:
    table = pd.DataFrame(reasons)
    return table.idxmax(axis=1).where(table.any(axis=1), "")

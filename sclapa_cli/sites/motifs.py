"""What the sequence says about a site: the signal hexamer, and A runs that oligo-dT primes on."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# The two canonical signals, then the ten variants of Beaudoing et al. (2000).
SIGNALS = (
    *("AATAAA", "ATTAAA"),
    *("AGTAAA", "TATAAA", "CATAAA", "GATAAA", "AATATA"),
    *("AATACA", "AATAGA", "ACTAAA", "AAGAAA", "AATGAA"),
)
CANONICAL = 2
NO_SIGNAL = len(SIGNALS)
SIGNAL_OFFSET = 21  # from a signal's first base to its site, typically
SIGNAL_RANGE = (-40, -9)  # where a signal may start, relative to the site
PRIMING_RANGE = (-15, 30)  # where an A run lies; an aligner may have run over it
FLANK = 50  # of the sequence that is examined on each side of a site
OTHER_BASE_COST = 1.5  # in an A run's score, so that a stretch of 60% A is worth nothing


def find_signals(letters: np.ndarray) -> np.ndarray:
    """The indices at which a canonical signal starts."""
    is_a, is_t = letters == ord("A"), letters == ord("T")
    found = is_a[:-5] & (is_a | is_t)[1:-4] & is_t[2:-3] & is_a[3:-2] & is_a[4:-1] & is_a[5:]
    return np.flatnonzero(found)


def find_a_runs(letters: np.ndarray) -> np.ndarray:
    """The indices at which ten bases with at least nine As start, the first of each series."""
    is_a = (letters == ord("A")).view(np.uint8)
    pairs = is_a[1:] + is_a[:-1]
    rich = pairs[:-8] + pairs[2:-6] + pairs[4:-4] + pairs[6:-2] + pairs[8:] >= 9
    return np.flatnonzero(rich[1:] & ~rich[:-1]) + 1


def best_signal(flanks: np.ndarray) -> np.ndarray:
    """The index in SIGNALS of the strongest signal before each site, or NO_SIGNAL."""
    first, last = SIGNAL_RANGE
    hexamers = sliding_window_view(flanks[:, FLANK + first : FLANK + last + 6], 6, axis=1)
    codes = hexamers @ 256 ** np.arange(6)
    best = np.full(len(flanks), NO_SIGNAL)
    for index, signal in reversed(list(enumerate(SIGNALS))):
        best[(codes == int.from_bytes(signal.encode(), "little")).any(axis=1)] = index
    return best


def a_run_score(flanks: np.ndarray) -> np.ndarray:
    """The best score of any stretch near each site: 1 for an A, −OTHER_BASE_COST for another."""
    first, last = PRIMING_RANGE
    is_a = flanks[:, FLANK + first : FLANK + last + 1] == ord("A")
    running = np.cumsum(np.where(is_a, 1, -OTHER_BASE_COST), axis=1)
    return (running - np.minimum.accumulate(np.minimum(running, 0), axis=1)).max(axis=1)


def base_counts(flanks: np.ndarray) -> np.ndarray:
    """Count A, C, G and T (rows) at each offset from the sites (columns)."""
    return np.array([(flanks == letter).sum(axis=0) for letter in b"ACGT"])

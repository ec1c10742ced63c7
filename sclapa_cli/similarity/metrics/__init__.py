"""The seven cell-to-cell metrics of scLAPA."""

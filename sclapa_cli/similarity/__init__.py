"""From count matrices to a fused graph of cells."""

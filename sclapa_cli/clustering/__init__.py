"""From a graph of cells to labels."""

"""Poly(A) sites: tails, peaks, priming, annotation and counting."""

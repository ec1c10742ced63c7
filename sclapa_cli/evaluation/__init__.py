"""Indices, markers and differential usage."""

"""Figures, as Matplotlib objects. Draw them inside `house_style`."""

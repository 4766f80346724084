"""Synthetic footage, alterations and accuracy measures."""

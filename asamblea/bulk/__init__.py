"""Scoring a file of any length: in blocks, in order, on all cores."""

from .scoring import Summary, score_file

__all__ = ["Summary", "score_file"]

"""Turning fitted scikit-learn estimators into engine nodes."""

from .estimators import compile_member

__all__ = ["compile_member"]

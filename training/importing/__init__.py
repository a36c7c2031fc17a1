"""Serving a model that was fitted with scikit-learn, with the answers that it gave there."""

from .importer import from_sklearn

__all__ = ["from_sklearn"]

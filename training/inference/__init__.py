"""Deciding a table's schema, with a reason for every decision."""

from ...schema import group_codes
from .dataset import Dataset, prepare

__all__ = ["Dataset", "group_codes", "prepare"]

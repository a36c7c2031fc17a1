"""Deciding a table's schema, with a reason for every decision."""

from .dataset import Dataset, group_codes, prepare

__all__ = ["Dataset", "group_codes", "prepare"]

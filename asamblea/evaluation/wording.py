"""How metrics are named and rounded for people."""

import math
from decimal import Decimal

from .results import Interval

NAMES = {
    "accuracy": "accuracy",
    "macro_recall": "macro recall",
    "macro_f1": "macro F1",
    "log_loss": "log loss",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "mape": "MAPE",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
}


def figure(value: float | None) -> str:
    """About four significant digits, with an exponent only for extreme sizes."""
    if value is None:
        return "-"
    size = abs(value)
    if size and not 1e-5 <= size < 1e12:
        return f"{value:.2e}"
    decimals = max(0, (2 if size < 1 else 3) - math.floor(math.log10(size))) if size else 3
    return f"{Decimal(str(value)):,.{decimals}f}"  # rounds the decimal digits, as browsers do


def span(interval: Interval | None) -> str:
    return "-" if interval is None else f"{figure(interval[0])} to {figure(interval[1])}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""How metrics are named and rounded for people."""

import math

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
    if size == 0 or 0.1 <= size < 1:
        return f"{value:.3f}"
    if not 1e-5 <= size < 1e12:
        return f"{value:.2e}"
    digits = 3 if size < 1 else 4
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(size)))}f}"


def span(interval: Interval | None) -> str:
    return "-" if interval is None else f"{figure(interval[0])} to {figure(interval[1])}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""The one evaluation behind training's summary, `/evaluate`, the command line and the report."""

from .comparison import compare
from .models import evaluate_model, run_trial, stored_evaluation, warm
from .observation import observe
from .outcomes import COVERAGE_LEVELS, Outcomes, RuleOutcome
from .results import Difference, Evaluation
from .summary import evaluate
from .text import format_difference, format_evaluation, printable
from .voters import independent_voters

__all__ = [
    "COVERAGE_LEVELS",
    "Difference",
    "Evaluation",
    "Outcomes",
    "RuleOutcome",
    "compare",
    "evaluate",
    "evaluate_model",
    "format_difference",
    "format_evaluation",
    "independent_voters",
    "observe",
    "printable",
    "run_trial",
    "stored_evaluation",
    "warm",
]

"""The only place where a foreign pickle is opened."""

import warnings
from pathlib import Path
from typing import Any

import joblib
from sklearn.exceptions import InconsistentVersionWarning

from ...errors import InputError, UnreadableError


def load_trusted(path: Path) -> Any:
    """Open a joblib, pickle or skops file, running whatever code it holds."""
    try:
        with warnings.catch_warnings(action="error", category=InconsistentVersionWarning):
            return _load_skops(path) if path.suffix == ".skops" else joblib.load(path)
    except InconsistentVersionWarning as mismatch:
        saved, ours = mismatch.original_sklearn_version, mismatch.current_sklearn_version
        raise InputError(
            f"{path} was saved by scikit-learn {saved}, and this installation has {ours}, which "
            f"may misread it. {_way_out(saved, ours)}"
        ) from None
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{path} needs code that is not installed here: {error}. Only scikit-learn's own "
            "estimators can be imported, saved by the version that is installed"
        ) from None
    except Exception as error:  # unpickling runs arbitrary code, which may raise anything
        raise UnreadableError(
            f"{path} is not a joblib, pickle or skops file ({error!r:.60})"
        ) from None


def _load_skops(path: Path) -> Any:
    import skops.io  # it imports all of scikit-learn

    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


def _way_out(saved: str, ours: str) -> str:
    if saved.split(".")[:2] == ours.split(".")[:2]:
        return f"Run `pip install scikit-learn=={saved}` and import it again."
    return f"Fit the model again with scikit-learn {ours}, save it, and import that file."

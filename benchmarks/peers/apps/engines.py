"""Times ONNX Runtime and TL2cgen on one case, in their own environment, and prints JSON.

Each gets one thread and inputs already in its own types, and is asked for predictions alone.
Usage: engines.py CASE.joblib
"""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import skl2onnx
import tl2cgen
import treelite
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor, _forest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from stopwatch import time_sizes


def onnx_runtime(estimator, rows, _case):
    if isinstance(rows, np.ndarray):
        types = [("x", FloatTensorType([None, rows.shape[1]]))]

        def prepare(part):
            return {"x": part.astype(np.float32)}
    else:
        numbers = set(rows.select_dtypes("number"))
        types = [
            (name, (FloatTensorType if name in numbers else StringTensorType)([None, 1]))
            for name in rows
        ]

        def prepare(part):
            return {n: part[[n]].to_numpy(np.float32 if n in numbers else object) for n in part}

    options = {"zipmap": False} if is_classifier(estimator) else None
    graph = skl2onnx.to_onnx(estimator, initial_types=types, options=options)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    settings.log_severity_level = 4
    session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)
    outputs = [session.get_outputs()[0].name]
    return prepare, lambda feed: session.run(outputs, feed)[0]


def compiled_trees(estimator, _rows, case):
    if not isinstance(estimator, _forest.BaseForest | HistGradientBoostingRegressor):
        return "trees only"
    library = case.with_suffix(".so")
    if not library.exists():
        model = treelite.sklearn.import_model(estimator)
        tl2cgen.export_lib(model, "gcc", library, params={"parallel_comp": 100})
    predictor = tl2cgen.Predictor(library, nthread=1)

    def predict(part):
        scores = predictor.predict(tl2cgen.DMatrix(part))[:, 0]
        return estimator.classes_[scores.argmax(axis=1)] if is_classifier(estimator) else scores

    # A forest's thresholds are for inputs rounded to float32, which TL2cgen leaves to its caller.
    rounded = np.float32 if isinstance(estimator, _forest.BaseForest) else np.float64
    return (lambda part: part.astype(rounded).astype(predictor.threshold_type)), predict


def main(case: Path) -> None:
    estimator, rows, expected = joblib.load(case)
    results = {}
    for name, build in (("ONNX Runtime", onnx_runtime), ("TL2cgen", compiled_trees)):
        try:
            peer = build(estimator, rows, case)
            results[name] = peer if isinstance(peer, str) else time_sizes(*peer, rows, expected)
        except Exception as error:
            print(f"{name} failed on {case.stem}: {error!s:.300}", file=sys.stderr)
            results[name] = "fails"
    print(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Times ONNX Runtime and TL2cgen on one case, in their own environment, and prints JSON.

Each gets one thread and inputs already in its own types, and is asked for predictions alone. A peer
with several settings is timed under each, and every cell is its best.
Usage: engines.py CASE.joblib [SIZE ...]
"""

import json
import sys
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import onnx
import onnxruntime
import skl2onnx
import tl2cgen
import treelite
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor, _forest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from stopwatch import best

# gcc needs a minute for each 50,000 nodes. Up to the first size a model is one C file, which runs
# fastest. Past the second it is left out: on our one such model, of two million nodes, TL2cgen was
# slower than ONNX Runtime at every size.
ONE_FILE_NODES, MOST_NODES = 5000, 100_000


def onnx_runtime(estimator, rows, case):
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
    if not (file := case.with_suffix(".onnx")).exists():
        onnx.save(skl2onnx.to_onnx(estimator, initial_types=types, options=options), file)
    session = onnx_session(onnx.load(file))
    outputs = [session.get_outputs()[0].name]
    return [(prepare, lambda feed: session.run(outputs, feed)[0])]


def onnx_session(graph):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    settings.log_severity_level = 4
    return onnxruntime.InferenceSession(graph.SerializeToString(), settings)


def compiled_trees(estimator, rows, case):
    if not isinstance(estimator, _forest.BaseForest | HistGradientBoostingRegressor):
        return "trees only"
    # A forest's thresholds are for inputs rounded to float32, which TL2cgen leaves to its caller.
    rounded = np.float32 if isinstance(estimator, _forest.BaseForest) else np.float64

    def prepare(part):
        return part.astype(rounded).astype(np.float64)

    def predict(predictor, part):
        scores = predictor.predict(tl2cgen.DMatrix(part))[:, 0]
        return estimator.classes_[scores.argmax(axis=1)] if is_classifier(estimator) else scores

    model = treelite.sklearn.import_model(estimator)
    if count_nodes(model) > MOST_NODES:
        return f"not built: over {MOST_NODES:,} nodes"
    built = tl2cgen_builds(model, prepare(rows), case)
    return [(prepare, partial(predict, predictor)) for predictor in built]


def count_nodes(model):
    trees = map(model.get_tree_accessor, range(model.num_tree))
    return sum(tree.get_field("num_nodes")[0] for tree in trees)


def tl2cgen_builds(model, rows, case):
    """A predictor for each way to compile a Treelite model. The libraries stay beside the case."""
    counts = case.with_suffix(".json")
    tl2cgen.annotate_branch(model, tl2cgen.DMatrix(rows), counts, nthread=1)
    plain = {"parallel_comp": 0 if count_nodes(model) <= ONE_FILE_NODES else 100}
    annotated = plain | {"annotate_in": str(counts)}
    ways = {".so": plain, ".annotated.so": annotated, ".quantized.so": annotated | {"quantize": 1}}
    for suffix, params in ways.items():
        library = case.with_suffix(suffix)
        if not library.exists():
            tl2cgen.export_lib(model, "gcc", library, params=params)
        yield tl2cgen.Predictor(library, nthread=1)


def main(case: Path, sizes: list[int]) -> None:
    estimator, rows, expected = joblib.load(case)
    results = {}
    for name, build in (("ONNX Runtime", onnx_runtime), ("TL2cgen", compiled_trees)):
        try:
            peer = build(estimator, rows, case)
            results[name] = peer if isinstance(peer, str) else best(peer, rows, expected, sizes)
        except Exception as error:
            print(f"{name} failed on {case.stem}: {error!s:.300}", file=sys.stderr)
            results[name] = "fails"
    print(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(size) for size in sys.argv[2:]])

"""What people write by hand: a FastAPI route on ONNX Runtime, for `model.joblib` in this folder."""

import joblib
import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel
from skl2onnx import to_onnx

forest = joblib.load("model.joblib")
sample = np.zeros((1, forest.n_features_in_), np.float32)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
graph = to_onnx(forest, sample, options={"zipmap": False})
session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
app = FastAPI()


class Rows(BaseModel):
    instances: list[list[float]]


class Labels(BaseModel):
    predictions: list[int]


@app.post("/predict")
async def predict(rows: Rows) -> Labels:
    (labels,) = session.run(["label"], {"X": np.array(rows.instances, np.float32)})
    return Labels(predictions=labels.tolist())

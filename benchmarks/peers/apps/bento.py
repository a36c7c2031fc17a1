"""BentoML services for `model.joblib` in the working folder, with and without batching."""

import bentoml
import joblib
import numpy as np

forest = joblib.load("model.joblib")
service = bentoml.service(
    workers=1, logging={"access": {"enabled": False}}, metrics={"enabled": False}
)


@service
class Plain:
    @bentoml.api
    async def predict(self, instances: np.ndarray) -> np.ndarray:
        return forest.predict(instances)


@service
class Batching:
    # The size counts rows, and a smaller one would split the 1,000-row requests.
    @bentoml.api(batchable=True, max_batch_size=4000)
    async def predict(self, instances: np.ndarray) -> np.ndarray:
        return forest.predict(instances)

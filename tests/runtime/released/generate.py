"""Stores this release's models and their answers, for later releases to open.

Run it once for each new format, and commit the folder that it makes.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, PowerTransformer

from asamblea.artifact import format
from asamblea.artifact.storage import read_file
from asamblea.engine.ops import OPS
from asamblea.schema.column_types import COLUMN_TYPES
from asamblea.training import import_model, train

ROWS = 120
FOLDER = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / f"format-{format.FORMAT}"

random = np.random.default_rng(0)
words = ["bright", "quiet", "small", "garden", "noisy", "dark", "new", "roof"]
table = pd.DataFrame(
    {
        "size": random.uniform(20, 90, ROWS).round(1),
        "city": random.choice(["Oslo", "Lima", "Zürich", "Accra", "Pune", "Quito"], ROWS),
        "sold": random.random(ROWS) < 0.5,
        "day": [f"2021-{1 + n % 12:02}-{1 + n % 28:02}" for n in range(ROWS)],
        "notes": [" ".join(random.choice(words, 6)) for _ in range(ROWS)],
    }
)
price = table["size"] + 30 * table.city.isin(["Oslo", "Pune"]) + random.normal(0, 5, ROWS)
price += 20 * table.notes.str.contains("garden")
band = pd.qcut(price, 3, ["low", "mid", "high"]).astype(str)
table.loc[1, "size"] = np.nan


def trained(target, kinds, **options):
    recipe = {"members": [{"kind": kind} for kind in kinds]}
    types = {"notes": "text"}
    return train(table.assign(y=target), "y", recipe=recipe, types=types, jobs=1, **options)


two = table[["size", "city"]]
prepare = make_column_transformer((OrdinalEncoder(), ["city"]), (PowerTransformer(), ["size"]))
boosting = HistGradientBoostingClassifier(max_iter=3, categorical_features=[0])
lightgbm = LGBMRegressor(n_estimators=3, min_data_per_group=2, cat_smooth=1, verbose=-1)
catboost = CatBoostClassifier(3, cat_features=["city"], verbose=0, allow_writing_files=False)
models = {
    "band": trained(band, ["tree", "svm", "knn", "linear"]),
    "price": trained(price, ["tree", "svm", "knn", "linear"]),
    "costly": trained(band == "high", ["tree", "linear"], threshold=0.3),
    "pipeline": import_model(make_pipeline(prepare, boosting).fit(two, band)),
    "lightgbm": import_model(lightgbm.fit(two.astype({"city": "category"}), price)),
    "catboost": import_model(catboost.fit(two, band)),
}

FOLDER.mkdir()  # it fails if the folder is there, as released fixtures are never rewritten
rows = json.loads(table[:8].to_json(orient="records"))
answers, absent = {}, {*OPS, *COLUMN_TYPES} - {"binned"}  # which is read, but not written
for name, model in models.items():
    manifest = json.loads(format.read(read_file(model.save(FOLDER, name)))[0])
    (FOLDER / name / ".lock").unlink()
    absent -= {node[0] for node in manifest["nodes"]} | {c.kind for c in model.schema.columns}
    methods = ["predict", "votes"]
    methods += ["predict_proba"] if model.classes else []
    methods += ["predict_interval"] if name == "price" else []
    answers[name] = {method: getattr(model, method)(rows).tolist() for method in methods}
document = json.dumps({"rows": rows, "answers": answers}, indent=1, ensure_ascii=False)
(FOLDER / "answers.json").write_text(document + "\n", "utf-8")
print(f"Stored {FOLDER}. Kinds of node or column that no model holds: {sorted(absent)}")

"""One keyed server for every protocol's tests, with the same models loaded here as the oracle."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from servers import Server

from asamblea.training import train

KEY = "protocol-tests"
ROWS = 240


def tables():
    """By model: its rows and its target."""
    random = np.random.default_rng(0)
    # Eighths, which every floating-point datatype holds exactly.
    numbers = pd.DataFrame(random.integers(-80, 80, (ROWS, 3)) / 8, columns=["a", "b", "c"])
    grades = np.select([numbers.a > 3, numbers.b > 0], [30, 20], 10)
    gaps = random.random(ROWS) < 0.15
    numbers.loc[gaps, "a"], grades[gaps] = np.nan, 30

    cities = ["Oslo", "São Paulo", "東京", "a,b"]
    pets = pd.DataFrame(
        {
            "city": random.choice(cities, ROWS),
            "legs": random.integers(0, 40, ROWS),
            "weight": random.uniform(1, 90, ROWS).round(1),
            "tame": random.random(ROWS) < 0.5,
        }
    )
    names = pets.city.map(dict(zip(cities, ["01", "1", "né", "日本,🐈"], strict=True)))

    line = pd.DataFrame({"x": random.uniform(0, 10, ROWS).round(2)})
    days = pd.DataFrame({"day": pd.Timestamp(2021, 1, 1) + pd.to_timedelta(line.x * 900, "h")})
    codes = pd.DataFrame({"code": 2**53 + random.integers(0, 2, ROWS)})
    return {
        "grades": (numbers, grades),
        "pets": (pets, names),
        "line": (line, 3 * line.x + random.normal(size=ROWS)),
        "weekends": (days, (days.day.dt.day_of_week >= 5) ^ (random.random(ROWS) < 0.2)),
        "codes": (codes, [2**70 + int(code) % 2 for code in codes.code]),
    }


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Each has `model`, `frame` and `targets`. `line` has a second version, 100 higher."""
    found = SimpleNamespace(folder=tmp_path_factory.mktemp("protocols"))

    def fit(name, frame, targets):
        types = {"code": "category"} if "code" in frame else {}
        model = train(frame.assign(y=targets), "y", recipe="bagged-trees", members=5, types=types)
        model.save(found.folder, name=name)
        return SimpleNamespace(model=model, frame=frame, targets=targets)

    for name, (frame, targets) in tables().items():
        setattr(found, name, fit(name, frame, targets))
    found.higher_line = fit("line", found.line.frame, found.line.targets + 100)
    return found


@pytest.fixture(scope="session")
def server(models):
    settings = {"ASAMBLEA_API_KEYS": KEY, "ASAMBLEA_MAX_ROWS": 5000}
    with Server(models.folder, "--model", "grades", env=settings) as server:
        server.key = KEY
        server.client.headers["Authorization"] = f"Bearer {KEY}"
        yield server

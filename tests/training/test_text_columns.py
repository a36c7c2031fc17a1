import json

import numpy as np
import pandas as pd
import pytest
from prepared_tables import prepare

import asamblea
from asamblea.errors import InputError
from asamblea.io.csv import parse_csv
from asamblea.training import train

QUICK = {"recipe": "bagged-trees", "members": 8, "jobs": 1}
FILLER = [f"word{at}" for at in range(80)]
TOOLS = ["C", "C++", "C#", "Visual Basic", "Go", "Rust"]


def reviews(rows=400, seed=0):
    random = np.random.default_rng(seed)
    good = random.random(rows) < 0.5

    def review(row):
        verdict = random.choice(["Great", "lovely"] if good[row] else ["awful", "BROKEN"])
        words = [*random.choice(FILLER, random.integers(3, 9)), verdict, f"secret{seed}x{row}"]
        return " ".join(random.permutation(words)) + "."

    texts = [review(row) for row in range(rows)]
    return pd.DataFrame({"review": texts, "price": random.random(rows), "good": good})


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return train(reviews(), "good", **QUICK).save(tmp_path_factory.mktemp("models"), "reviews")


def test_a_review_is_read_by_its_words_and_counts_as_one_column(stored):
    model, fresh = asamblea.load(stored), reviews(seed=1)
    assert (model.predict(fresh) == fresh["good"]).mean() > 0.97
    assert [entry.column for entry in model.findings.importance] == ["review", "price"]


def test_a_text_gives_the_same_answer_in_every_form(stored):
    model, rows = asamblea.load(stored), reviews(200, seed=2).drop(columns="good")
    rows.loc[:3, "review"] = [None, "n/a", "¡GREAT, señor!\nAgain", "word1 x" * 9000]
    expected = model.schema.encode(rows).matrix
    records = json.loads(rows.to_json(orient="records", double_precision=15))
    singly = np.vstack([model.schema.encode([record]).matrix for record in records])
    body = model.schema.encode(parse_csv(rows.to_csv(index=False).encode())).matrix
    for matrix in (singly, model.schema.encode(records).matrix, body):
        np.testing.assert_allclose(matrix, expected, atol=1e-12)
    assert model.schema.encode(rows).missing == 2
    with pytest.raises(InputError, match="row 2, feature 'review': a list is not text"):
        model.predict([["fine", 1], [["a"], 1]])


def test_the_artifact_holds_no_rare_word(stored):
    assert b"lovely" in stored.read_bytes()
    assert b"secret" not in stored.read_bytes()


def test_a_rare_word_counts_only_by_a_common_stem_and_not_by_a_hash(stored):
    schema = asamblea.load(stored).schema

    def encode(text):
        return schema.encode([[text, 0.5]]).matrix.tolist()

    assert encode("lovely secret0x1 secret0x2") == encode("lovely secretive") != encode("lovely")
    assert encode("Zbigniew lovely Kowalczyk") == encode("lovely")


def test_a_text_without_a_common_word_is_left_out_even_if_asked_for():
    table = {"note": [f"w{at} v{at}" for at in range(40)], "x": np.arange(40) % 7, "y": [0, 1] * 20}
    column = prepare(table, "y", types={"note": "text"}).schema.columns[0]
    assert (column.kind, column.reason) == ("ignored", "free text, with no word in 5 rows")


def test_the_held_out_score_is_not_flattered_by_words_that_mean_nothing():
    table = reviews().drop(columns="price").assign(good=np.random.default_rng(5).random(400) < 0.5)
    assert train(table, "good", **QUICK).findings.evaluation.metrics["accuracy"] < 0.58


def test_each_choice_of_a_list_is_an_input():
    chosen = np.random.default_rng(0).random((400, 6)) < 0.5
    lists = [";".join(np.compress(row, TOOLS)) for row in chosen]
    table = {"tools": lists, "pay": 50.0 + 20 * chosen[:, 1] + 8 * chosen[:, 2] * chosen[:, 3]}
    model = train(table, "pay", task="regression", **QUICK)
    asked = [["C"], ["Go; c++"], ["Visual Basic;C#;Cobol"]]
    assert model.predict(asked) == pytest.approx([50, 70, 58], abs=1)


def test_names_and_keys_go_unless_they_are_asked_for_as_text():
    first, last = ["Ann", "Bo", "Cy", "Di", "Ed", "Flo"] * 10, [f"Mc{at}son" for at in range(60)]
    table = {
        "passenger": [f"{b}, Mr. {a} Lee" for a, b in zip(first, last, strict=True)],
        "email": [f"{a}.{b}@mail.co.uk".lower() for a, b in zip(first, last, strict=True)],
        "x": np.arange(60) % 7,
        "y": np.arange(60) % 2,
    }
    assert [c.kind for c in prepare(table, "y").schema.columns] == ["ignored", "ignored", "number"]
    schema = prepare(table, "y", types={"passenger": "text"}).schema
    assert schema.columns[0].words[:2] == ("lee", "mr")
    assert prepare(table, "y", like=schema).schema.columns[0].kind == "text"

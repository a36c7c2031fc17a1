"""Generated tables, and the models that the page's tests open."""

import io

import numpy as np
import pandas as pd
import xlsxwriter

SCRIPT = "<script>throw 1</script>"
LINK = '<a href="x">&amp;</a>'
COLUMN = "<script>x</script><!--"
LONG_CHOICE = "Bank transfer, collected automatically every month"
EXTRAS = [
    *("partner", "dependents", "senior", "paperless", "phone", "second_line", "online_backup"),
    *("streaming_tv", "device_protection_plan_bought_with_the_contract", "newsletter"),
]


def customers(rows, seed=0):
    """19 features, an ID, and whether each customer left."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return random.choice(choices, rows)

    days = pd.to_timedelta(random.integers(0, 900, rows), "D")
    table = pd.DataFrame(
        {
            "customer": [f"C-{number:05}" for number in range(rows)],
            "months": random.integers(1, 73, rows),
            "monthly_fee": random.uniform(20, 120, rows).round(2),
            "support_calls": random.poisson(1.5, rows),
            "contract": pick("Monthly", "Monthly", "One year", "Two years"),
            "internet": pick("DSL", "Fibre", "Mobile"),
            "tech_support": pick("Yes", "No"),
            "age": random.integers(18, 85, rows),
            "last_visit": (pd.Timestamp("2023-01-01") + days).strftime("%d/%m/%Y"),
            "payment": pick("Card", "Cheque", LONG_CHOICE),
            **{name: pick("Yes", "No") for name in EXTRAS},
        }
    )
    table["phone"] = table.phone.str[0]
    risk = (
        2.0 * (table.contract == "Monthly")
        + 0.9 * table.support_calls
        + 0.03 * table.monthly_fee
        + 1.0 * (table.tech_support == "No")
        - 0.06 * table.months
    )
    return table.assign(churn=np.where(risk + random.logistic(0, 0.6, rows) > 3.4, "Yes", "No"))


def markup(rows=300):
    random = np.random.default_rng(0)
    size, noise = random.normal(size=(2, rows)).round(3)
    labels = np.array([SCRIPT, LINK, "=1+1"])
    kind = labels[np.digitize(size + 0.3 * random.normal(size=rows), [-0.5, 0.5])]
    town = random.choice(["Oslo", SCRIPT], rows)
    return pd.DataFrame({"size": size, COLUMN: noise, "town": town, "kind": kind})


def weather(rows=300):
    """A pressure between 1013 and 1014."""
    random = np.random.default_rng(0)
    height, heat = random.uniform(0, 9000, rows).round(1), random.uniform(-5, 30, rows).round(1)
    pressure = 1013.8 - height / 15000 + random.normal(0, 0.03, rows)
    return pd.DataFrame({"height": height, "heat": heat, "pressure": pressure.round(3)})


def workbook(**sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        for name, frame in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate([frame.columns, *frame.values.tolist()]):
                sheet.write_row(at, 0, row)
    return data.getvalue()


def train_models(folder):
    """`churn`, with a threshold; `kinds`, full of markup; `presión`, with decimal commas."""
    from asamblea.training import train

    artifacts = folder / "artifacts"
    customers(1500).to_csv(folder / "customers.csv", index=False)
    weather().to_csv(folder / "weather.csv", index=False, sep=";", decimal=",")
    trees = {"recipe": "bagged-trees", "jobs": 1}
    churn = train(folder / "customers.csv", target="churn", members=100, threshold=0.35, **trees)
    churn.save(artifacts, "churn")
    train(markup(), target="kind", members=21, **trees).save(artifacts, "kinds")
    stack = train(folder / "weather.csv", target="pressure", recipe="knn-svr-stack", jobs=1)
    stack.save(artifacts, "presión")
    return artifacts

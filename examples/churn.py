"""Write the made-up customers that the README and the manual use, in the current folder.

churn.csv      3,000 past customers, and in `Churn` whether each one left
july.csv       1,000 new customers, after a rise in fees, without `Churn`
outcomes.csv   whether each of July's customers left, as it is known later
"""

import csv
import math
import random
from pathlib import Path

CONTRACT_EFFECTS = {"Monthly": 0.9, "One year": -0.6, "Two years": -1.8}  # on the log-odds
FEATURES = ["months", "monthly_fee", "support_calls", "contract", "tech_support"]


def draw_customer(number: int, usual_fee: float) -> dict[str, object]:
    rng = random.Random(number)
    months = rng.randint(1, 72)
    fee = round(rng.gauss(usual_fee, 12), 2)
    calls = min(int(rng.expovariate(0.6)), 9)
    contract = rng.choice(list(CONTRACT_EFFECTS))
    has_support = rng.random() < 0.4
    log_odds = -3 + 0.05 * (fee - months) + 0.5 * calls - 0.8 * has_support
    leaves = rng.random() < 1 / (1 + math.exp(-log_odds - CONTRACT_EFFECTS[contract]))
    return {
        "customer": f"C{number:04}",
        "months": months,
        "monthly_fee": fee,
        "support_calls": calls,
        "contract": contract,
        "tech_support": "Yes" if has_support else "No",
        "Churn": "Yes" if leaves else "No",
    }


def write(name: str, customers: list[dict[str, object]], columns: list[str]) -> None:
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, ["customer", *columns], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(customers)


if __name__ == "__main__":
    past = [draw_customer(number, usual_fee=60) for number in range(3000)]
    july = [draw_customer(number, usual_fee=72) for number in range(3000, 4000)]
    write("churn.csv", past, [*FEATURES, "Churn"])
    write("july.csv", july, FEATURES)
    write("outcomes.csv", july, ["Churn"])

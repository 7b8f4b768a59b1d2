"""Stands in for a database of orders. Each order's details follow from its number."""

import re
from random import Random

DETAILS = {
    "item": ["kettle", "desk lamp", "rucksack", "toaster", "blanket", "keyboard", "bicycle pump", "tent"],
    "carrier": ["Parcelink", "Swiftway", "Northpost", "Bluevan", "Redkite"],
    "city": ["Lisbon", "Oslo", "Cairo", "Lima", "Kyoto", "Turin", "Perth", "Quito", "Ghent", "Riga"],
    "delivery day": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"],
}


def order(number: str) -> dict[str, str]:
    rng = Random(number)
    return {name: rng.choice(values) for name, values in DETAILS.items()}


def find(fields: dict[str, str]) -> str:
    """Like a real query, it needs the order's number and nothing else."""
    number = fields["key"].strip(" #.\n")
    if not re.fullmatch(r"[A-Z]{2}-\d{4}", number):
        return "No such order."
    return "\n".join(f"{name}: {value}" for name, value in order(number).items())

"""Generate the rows of the bundled pipeline, order-lookup.

Usage: python scripts/generate_order_lookup.py [OUTPUT_FOLDER]
"""

import json
import runpy
import sys
from pathlib import Path
from random import Random
from string import ascii_uppercase

ROWS = 300
TASK = Path(__file__).resolve().parent.parent / "tasks" / "order-lookup"
MENTIONS = (
    "I placed order {} last week.",
    "This is about order #{}.",
    "My order number is {}.",
    "Order {} has not come yet.",
)
# Most messages have another number too, which is not the key.
ASIDES = (
    "",
    "My customer number is {}.",
    "I paid invoice {}.",
    "You can call me on extension {}.",
    "My postcode is {}.",
)
QUESTIONS = {
    "item": ("What item did I order?", "Which product is in it?", "Remind me what I bought."),
    "carrier": ("Which carrier has it?", "Who is delivering it?", "Which company ships it?"),
    "city": ("Which city is it going to?", "Where is it being sent?", "What town did I give?"),
    "delivery day": ("On which day will it arrive?", "When is the delivery?", "What day should I stay in?"),
}


def main(folder: Path) -> None:
    rng, order, lines = Random("order-lookup"), runpy.run_path(str(TASK / "tools.py"))["order"], []
    for _ in range(ROWS):
        number = f"{''.join(rng.sample(ascii_uppercase, 2))}-{rng.randrange(1000, 10_000)}"
        other = rng.randrange(10_000, 100_000)
        detail = rng.choice(list(QUESTIONS))
        sentences = rng.sample([rng.choice(MENTIONS).format(number), rng.choice(ASIDES).format(other)], 2)
        message = " ".join(filter(None, [*sentences, rng.choice(QUESTIONS[detail])]))
        lines.append(json.dumps({"input": message, "output": order(number)[detail]}) + "\n")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "rows.jsonl").write_text("".join(lines), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) / TASK.name if sys.argv[1:] else TASK)

"""Generated pipelines. Each takes a key from a message, looks it up, and chooses one of four labels."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random

from see_local.core.settings import StepSettings
from see_local.core.task import Task
from see_local.program import Row

NAMES = ("ana", "boris", "chen", "dara", "emil", "fatou", "gita", "hugo", "ines", "jonas", "kofi", "lena")
PLACES = ("Leeds", "Porto", "Malmo", "Graz", "Lyon", "Gdansk")


@dataclass(frozen=True)
class Lookup:
    key: Callable[[Random], str]
    pattern: str  # That the function needs its key to match, whole.
    messages: tuple[str, ...]
    records: Mapping[str, tuple[str, ...]]  # For each label, what a record may say.
    instructions: tuple[str, str]

    def record(self, key: str) -> tuple[str, str]:
        """A key's label and its record."""
        label = (rng := Random(key)).choice(list(self.records))
        return label, f"Site: {rng.choice(PLACES)}\nEntry: {rng.choice(self.records[label])}"

    def find(self, fields: dict[str, str]) -> str:
        key = fields["key"].strip(" .\n")
        return self.record(key)[1] if re.fullmatch(self.pattern, key) else "Nothing is on file."

    def steps(self) -> tuple[StepSettings, ...]:
        first, last = self.instructions
        choice = f"{last} Reply with one of: {', '.join(self.records)}."
        return (
            StepSettings(name="key", instruction=f"{first}\n\n{{{{input}}}}", max_output_tokens=24),
            StepSettings(name="lookup"),
            StepSettings(name="label", instruction=f"{choice}\n\n{{{{lookup}}}}"),
        )

    def task(self) -> Task:
        def row(key: str) -> Row:
            details = {
                "place": rng.choice(PLACES),
                "name": rng.choice(NAMES).title(),
                "number": rng.randint(2, 90),
            }
            return Row(
                (("input", rng.choice(self.messages).format(key=key, **details)),), (self.record(key)[0],)
            )

        rng = Random(0)
        rows = tuple(map(row, dict.fromkeys(self.key(rng) for _ in range(400))))
        return Task("", rows[:100], rows[100:200], rows[200:300])


LOOKUPS = {
    "parcel-lookup": Lookup(
        lambda rng: f"{rng.choice('KMTWZ')}{rng.choice('BDQX')}{rng.randint(10_000, 99_999)}",
        r"[A-Z]{2}\d{5}",
        (
            "Sorry to chase, but {key} still hasn't turned up after {number} days.",
            "Could you check on parcel {key}? It was going to {place}.",
            "{name} here. My tracking page for {key} won't load.",
            "I ordered {number} mugs, and the label said {key}. Any news?",
            "Where is it?? {key}, for {name} in {place}.",
        ),
        {
            "delivered": ("delivered to the front door", "delivered, and signed for"),
            "delayed": ("delayed by bad weather", "delayed at the sorting centre"),
            "lost": ("lost in transit", "reported lost by the driver"),
            "returned": ("returned to the sender", "returned, as the address was wrong"),
        },
        ("Find the tracking code.", "What has become of the parcel?"),
    ),
    "fault-lookup": Lookup(
        lambda rng: f"{rng.choice('EFP')}-{rng.randint(100, 999)}",
        r"[EFP]-\d{3}",
        (
            "Line {number} stopped, and the panel shows {key}. Please help.",
            "{name} got {key} twice on the night shift in {place}.",
            "Press down for {number} minutes with fault {key}.",
            "We keep seeing {key} after a restart. What should we do?",
            "Alarm {key} on the packer, reported by {name}.",
        ),
        {
            "electrical": ("A fuse has blown.", "The supply voltage is too low.", "A cable has shorted."),
            "hydraulic": (
                "The oil pressure is too low.",
                "A hose is leaking fluid.",
                "The pump's valve is stuck.",
            ),
            "software": (
                "The firmware update failed.",
                "The program has crashed.",
                "A settings file is corrupt.",
            ),
            "mechanical": ("A bearing is worn.", "The drive belt has snapped.", "A gear has jammed."),
        },
        ("Which fault is this about?", "Which team should fix this?"),
    ),
    "account-lookup": Lookup(
        lambda rng: (
            f"{rng.choice(NAMES)}{rng.randint(10, 99)}@{rng.choice(['post', 'mail', 'inbox'])}.example"
        ),
        r"\w+@\w+\.example",
        (
            "I can't sign in. My address is {key}, and I have tried {number} times.",
            "This is {name} from {place}. Please look at {key} for me.",
            "Locked out again ({key}). Can you fix it today?",
            "{key} stopped working {number} hours ago, I'm afraid.",
            "Writing for my colleague, {key}, who can't get in.",
        ),
        {
            "reset": ("The password has expired.", "The password was mistyped five times."),
            "pay": ("The last invoice is overdue.", "The card on file was declined."),
            "verify": ("The address was never confirmed.", "The identity check is unfinished."),
            "escalate": ("Fraud is suspected.", "The account is under a legal hold."),
        },
        ("Identify the customer's account.", "What is the next step for this account?"),
    ),
}

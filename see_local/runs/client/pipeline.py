"""A program of several steps, each a prompt or the user's function."""

import copy
import runpy
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from see_local.runs.client.rows import Row
from see_local.runs.client.server import ProgramError
from see_local.runs.client.static import Static


class Pipeline(Static):
    def load(self) -> None:
        self._lock = threading.Lock()  # The search called the functions one at a time too.
        self._steps = {
            name: self._function(name, own["function"]) if "function" in own else self._prompt(name)
            for name, own in self.settings["steps"].items()
        }

    def answer(self, row: Row) -> tuple[str | None, str]:
        fields = dict(row.fields)
        for name, step in self._steps.items():
            if isinstance(step, Static):
                known = {key.lower(): text for key, text in fields.items()}
                shown = Row({column: known[column.lower()] for column in step.settings["columns"]})
                reply, is_cut_off = step.reply(step.messages(step.examples, shown))
                fields[name] = step.extract(reply) or ""
            else:
                reply, is_cut_off = self._called(name, step, fields), False
                fields[name] = reply
        return self.read(reply, is_cut_off)

    def _prompt(self, name: str) -> Static:
        step = copy.copy(self)
        step.settings = self.settings | self.settings["steps"][name]
        step.examples = [Row(*each) for each in step.settings["examples"]]
        return step

    def _function(self, step: str, copied: str | None) -> Callable[[dict[str, str]], str]:
        given = self.functions.get(step) or (copied and str(self.folder / copied))
        if not given:
            raise ProgramError(
                f"The step {step} is a function of yours. Name it with --step {step}=FILE.py:NAME."
            )
        if isinstance(given, str):
            file, _, name = given.rpartition(":")
            sys.path.append(str(Path(file).parent))  # It may import its neighbours.
            try:
                given = runpy.run_path(file)[name]
            except Exception as error:
                raise ProgramError(f"Can't load {given} ({error!r}). Put what it needs beside it.") from error
        function: Callable[[dict[str, str]], str] = given
        return function

    def _called(self, name: str, function: Callable[[dict[str, str]], str], fields: dict[str, str]) -> str:
        try:
            with self._lock:
                return str(function(dict(fields)))
        except Exception as error:
            raise ProgramError(f"The step {name} failed: {error!r}.") from error

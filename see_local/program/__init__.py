"""The code that ships: all that lies between a row and a prediction.

`export --format python` copies this package, so it imports nothing else of see-local, and only by relative
imports. `retrieval` and the adaptive kind need NumPy. The rest needs only Python.
"""

from .errors import EngineError, InputError, MetricError, SeeLocalError, ServerError, StepError, did_you_mean
from .kinds.base import MAIN, Program, Static, run_together
from .prompts.messages import Message, ToolSupport
from .prompts.prompt import Prompt, Reasoning
from .reading.decoding import Decoding, Exchange, Prediction
from .reading.text import normalize
from .requests import Constraint, LimitReached, Reply, Request, Usage
from .rows.columns import Columns
from .rows.records import Record
from .rows.row import History, Row

"""What runs a model. Start at protocol.py."""

from .middleware import Middleware, WithFunctions, WithLogprobs, without_functions
from .middleware.journal import Batch, Journal, JournaledEngine
from .middleware.meter import Diverged, MeteredEngine
from .protocol import Auxiliaries, BatchCalls, Engine, ModelInfo, NoModel, TokenCounter
from .text.counting import reply_length

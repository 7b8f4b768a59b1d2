"""Engines that wrap another engine."""

from collections.abc import Callable

from see_local.engines.protocol import BatchCalls, Engine


class Middleware(BatchCalls):
    def __init__(self, engine: Engine) -> None:
        self.context, self.lacks = engine.context, engine.lacks
        self.count: Callable[..., int] = engine.count
        self.has_system_turn, self.reply_lead = engine.has_system_turn, engine.reply_lead
        self.can_think, self.always_thinks = engine.can_think, engine.always_thinks
        self.tool_support = engine.tool_support

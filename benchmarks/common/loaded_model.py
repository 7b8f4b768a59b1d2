"""Runs many searches on one model that stays loaded."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from see_local.core.events import Activity, Emit, Event, ignore
from see_local.core.settings import DataSettings, ModelSettings, SearchSettings
from see_local.engines.launch.prepare import LocalLaunch, prepare_local
from see_local.engines.middleware.router import Router
from see_local.engines.protocol import Reply, Request, Watch, unwatched
from see_local.runs.folder import RESULT, RunFolder
from see_local.views import progress_view
from see_local.workflows.optimize import optimize

if TYPE_CHECKING:
    from see_local.engines.torch.engine import TorchEngine
    from see_local.engines.vllm.engine import VllmEngine


class LoadedModel:
    """Each search starts with an empty prefix cache. Test passes are not timed, and share replies."""

    def __init__(self, name: str, remember: bool = False) -> None:
        """With `remember`, searches share replies too. That is only fair if they have no time limit."""
        self._settings = ModelSettings(model=name)
        self._remember = remember

    def optimize(
        self, task: str, search: SearchSettings, folder: Path, data: DataSettings | None = None
    ) -> dict[str, Any]:
        if (folder / RESULT).exists():
            return RunFolder(folder).result()
        shutil.rmtree(folder, ignore_errors=True)
        self._engine.forget()
        self._router.remembers = self._remember
        with progress_view() as view:

            def emit(event: Event) -> None:
                self._router.remembers |= isinstance(event, Activity) and event.label.startswith("Testing")
                view(event)

            launch = Loaded(**vars(self._launch), engine=self._router)
            return optimize(task, data or DataSettings(), self._settings, search, folder, None, emit, launch)

    def close(self) -> None:
        self._router.close()

    @cached_property
    def _launch(self) -> LocalLaunch:
        return prepare_local(self._settings, ignore)

    @cached_property
    def _engine(self) -> "TorchEngine | VllmEngine":
        return cast("TorchEngine | VllmEngine", self._launch.load_here())

    @cached_property
    def _router(self) -> "_Remembering":
        return _Remembering(lambda: self._engine, (), ignore)


@dataclass(frozen=True, kw_only=True)
class Loaded(LocalLaunch):
    engine: Router

    @contextmanager
    def start(self, log: Path, emit: Emit, in_service: bool = False) -> Iterator[Router]:
        yield self.engine


class _Remembering(Router):
    remembers = False

    @cached_property
    def _replies(self) -> dict[Request, Reply]:
        return {}

    def generate(self, requests: Sequence[Request], watch: Watch = unwatched) -> list[Reply]:
        if not self.remembers:
            return super().generate(requests, watch)
        new = [request for request in requests if request not in self._replies]
        self._replies.update(zip(new, super().generate(new), strict=True))
        replies = [self._replies[request] for request in requests]
        watch(dict(enumerate(replies)))
        return replies

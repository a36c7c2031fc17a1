"""The models in memory: every live version, and a few pinned ones. One thread does all loading."""

import asyncio
import gc
import logging
import mmap
import tempfile
from collections import deque
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from weakref import WeakSet, WeakValueDictionary

from ..arrays import release_freed_memory
from ..artifact.registry import ModelRegistry, file_name, parse_reference
from ..artifact.storage import Content
from ..errors import ArtifactError, InputError, UnknownModelError
from ..model import Model
from .responses import HTTPError
from .settings import Settings

_log = logging.getLogger(__name__)

_MOST_NAMES_SHOWN = 20
_LARGE_BYTES = 1 << 20  # of a file that is worth moving out of memory

_Stamp = tuple[str, int, Hashable]  # a name, a version, and the storage's stamp of its file


class Store:
    """A model enters once it is checked and warm. Requests that hold the old one finish on it."""

    def __init__(self, settings: Settings) -> None:
        self.live: dict[str, Model] = {}  # replaced whole, so that readers need no lock
        self.default = settings.model
        self.draining = False  # the worker is stopping: it still answers, but wants no traffic
        self.refusals: deque[str] = deque()  # the model of each refused artifact, until counted
        self._settings = settings
        self._registry = ModelRegistry(settings.artifacts)
        self._versions: dict[str, list[int]] = {}
        self._faults: dict[str, str] = {}  # why a model's live version is not the one in memory
        self._pinned: dict[str, Model] = {}  # the least recently used first
        self._loaded: WeakValueDictionary[_Stamp, Model] = WeakValueDictionary()
        self._refused: dict[_Stamp, str] = {}
        self._reported: set[str] = set()
        self._listed = self._unreachable = False
        self._on_disk: WeakSet[Content] = WeakSet()
        self._loader = ThreadPoolExecutor(1, "loader")

    def open(self) -> None:
        """Load what is there now."""
        self._refresh({})
        if not self._versions:
            location = self._registry.storage.location
            _log.warning(f"no model in {location} yet; one stored there will be served")
        if (default := self._settings.model) is not None and self.find(default) is None:
            self._pinned[default] = self._load(*self._resolve(default))

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(self._settings.reload_seconds)
            checking = self._loader.submit(self._refresh, dict(self._pinned))
            for reference in await asyncio.wrap_future(checking):
                self._pinned.pop(reference, None)

    def check_ready(self) -> None:
        if self.draining or not self.live:
            raise HTTPError(503, "shutting down" if self.draining else "no model is loaded")

    def versions(self, name: str) -> list[int]:
        return self._versions.get(name, [])

    def find(self, reference: str | None) -> Model | None:
        """The model if it is in memory, or None for a version that `get` has to load."""
        if reference is None and not (reference := self.default):
            raise InputError(f"say which model should answer, as `model`; {self._choices()}")
        if (model := self.live.get(reference)) is not None:
            return model
        name, version = self._resolve(reference)
        if (model := self.live.get(name)) is not None and model.version == version:
            return model
        if (model := self._pinned.pop(reference, None)) is not None:
            self._pinned[reference] = model
        return model

    async def get(self, reference: str | None) -> Model:
        """The default, the live version of `NAME`, or the one that `NAME:3` pins."""
        if (model := self.find(reference)) is None:
            reference = reference or str(self.default)
            loading = self._loader.submit(self._load, *self._resolve(reference))
            model = self._pinned[reference] = await asyncio.wrap_future(loading)
            if len(self._pinned) > self._settings.pinned_versions:
                del self._pinned[next(iter(self._pinned))]
        return model

    def _resolve(self, reference: str) -> tuple[str, int]:
        """The name and version in a reference that is not a live model's name."""
        name, version = parse_reference(reference)
        if version is None and (fault := self._faults.get(name)):
            raise ArtifactError(fault)
        if version is None or name not in self._versions:
            raise UnknownModelError(f"there is no model {name!r}; {self._choices()}")
        return name, version

    def _choices(self) -> str:
        names = sorted(self.live)
        more = ", and more under /models" if len(names) > _MOST_NAMES_SHOWN else ""
        return f"this server has {', '.join(names[:_MOST_NAMES_SHOWN]) or 'none yet'}{more}"

    def _refresh(self, pinned: dict[str, Model]) -> list[str]:
        """Follow the registry, and give the references of the pinned models that are outdated."""
        self._page_out()
        storage = self._registry.storage
        try:
            with storage.one_listing():
                for name in sorted(storage.folders()):
                    self._refresh_model(name)
                outdated = [key for key, model in pinned.items() if self._is_outdated(key, model)]
        except OSError as error:
            if not self._unreachable:
                _log.error("artifacts unreachable", extra={"fields": {"cause": str(error)}})
            self._unreachable = True
            return []
        if not self._listed and self.default is None and len(self._versions) == 1:
            [self.default] = self._versions  # the first listing settles it for life
        self._listed, self._unreachable = True, False
        return outdated

    def _is_outdated(self, reference: str, model: Model) -> bool:
        """Whether its file was replaced or deleted. One that is only absent may be mid-copy."""
        name, version = str(model.name), model.version or 0
        try:
            return self._loaded.get(self._stamp(name, version)) is not model
        except FileNotFoundError:
            return reference != self.default and version in self._registry.deleted(name)

    def _refresh_model(self, name: str) -> None:
        try:
            if versions := self._registry.versions(name):
                self._versions[name] = versions
                self._follow_live(name)
                self._faults.pop(name, None)
        except OSError as error:
            self._faults[name] = self._report(name, f"{name} cannot be read: {error.strerror}")
        except ArtifactError as error:
            self._faults[name] = self._report(name, str(error))
        except UnknownModelError as error:  # NFS or a copy can show `live` before its version
            if self._faults.get(name) != str(error):
                _log.warning("live version absent", extra={"fields": {"cause": str(error)}})
            self._faults[name] = str(error)

    def _follow_live(self, name: str) -> None:
        serving = self.live.get(name)
        try:
            self._serve(name, self._registry.live(name, serving.version if serving else None))
        except (ArtifactError, UnknownModelError):
            # With none in memory to go on with, serve the last good version that was live.
            for earlier in self._registry.serving_order(name) if serving is None else ():
                with suppress(ArtifactError, UnknownModelError):
                    self._serve(name, earlier)
                    break
            raise

    def _serve(self, name: str, version: int) -> None:
        model = self._load(name, version)
        if self.live.get(name) is not model:
            self.live = {**self.live, name: model}
            _log.info("live", extra={"fields": {"model": name, "version": version}})

    def _load(self, name: str, version: int) -> Model:
        """Reads no file again while its model is in memory, nor one that it has refused."""
        try:
            stamp = self._stamp(name, version)
            if (model := self._loaded.get(stamp)) is None:
                model = self._loaded[stamp] = self._read(name, version, stamp)
        except FileNotFoundError:
            known = ", ".join(map(str, self.versions(name)[-_MOST_NAMES_SHOWN:]))
            raise UnknownModelError(f"{name} has no version {version}; it has {known}") from None
        except OSError as error:
            cause = f"{name}/{file_name(version)} cannot be read: {error.strerror}"
            raise ArtifactError(self._report(name, cause)) from error
        return model

    def _read(self, name: str, version: int, stamp: _Stamp) -> Model:
        if stamp in self._refused:
            raise ArtifactError(self._refused[stamp])
        try:
            model = self._registry.load(f"{name}:{version}", self._move_to_disk)
            model.warm()
            _ = model.ensemble.cost
            self._page_out()
            gc.collect()  # Retired versions leave cycles, and a worker seldom collects by itself.
            release_freed_memory()
        except OSError:
            raise  # it may be temporary, so the file is not remembered as refused
        except Exception as error:  # whatever is wrong with one file, the others keep serving
            unforeseen = f"{name}/{file_name(version)} was refused: {error!r:.200}"
            cause = str(error) if isinstance(error, ArtifactError) else unforeseen
            self._refused[stamp] = self._report(name, cause)
            raise ArtifactError(cause) from error
        return model

    def _move_to_disk(self, content: Content) -> Content:
        """Kernels read layouts of their own, so the stored arrays can wait in a nameless file."""
        if len(content) >= _LARGE_BYTES:
            # Without room for the file, the model is served all the same, in more memory.
            with suppress(OSError), tempfile.TemporaryFile() as file:
                file.write(content)
                file.flush()
                content = mmap.mmap(file.fileno(), 0)
                self._on_disk.add(content)
        return content

    def _page_out(self) -> None:
        """Give back the pages that were read to build a program. They return when next read."""
        for content in self._on_disk:
            content.madvise(mmap.MADV_DONTNEED)

    def _report(self, name: str, cause: str) -> str:
        if cause not in self._reported:
            self._reported.add(cause)
            self.refusals.append(name)
            _log.error("artifact refused", extra={"fields": {"model": name, "cause": cause}})
        return cause

    def _stamp(self, name: str, version: int) -> _Stamp:
        return name, version, self._registry.storage.stamp(name, file_name(version))

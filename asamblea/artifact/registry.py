"""The stored models: their names, their versions, and which version of each is live."""

import json
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ArtifactError, InputError, UnknownModelError
from ..evaluation.results import Report
from . import format
from .storage import Content, is_url, open_storage, read_file

if TYPE_CHECKING:
    from ..model import Model

is_name = re.compile(r"\w[\w.-]{0,59}").fullmatch
is_version = re.compile(r"[1-9][0-9]{0,8}").fullmatch
_PROMOTION = re.compile(r"live-([1-9][0-9]{0,8})-since-([0-9]+)")


def load(model: str | Path, artifacts: str | Path = "artifacts") -> "Model":
    """Load a stored model. The file is validated first, and no code in it is run.

    Args:
        model: `NAME` for the live version, `NAME:3` for version 3, or the path or URL of a
            `.joblib` artifact, such as the one that `Model.save` returns.
        artifacts: The folder, or a URL such as `s3://bucket/models`, in which a name is looked up.

    Raises:
        UnknownModelError: There is no such name, version or file.
        ArtifactError: The file is damaged, or is not an artifact that this release can read.

    Example:
        >>> path = trained.save("artifacts", name="churn")
        >>> asamblea.load(path).version
        1
        >>> asamblea.load("churn").predict(rows)
    """
    if is_url(model):
        location, name, file = f"/{model}".rsplit("/", 2)
        return ModelRegistry(location[1:]).load(f"{name}:{file.removesuffix('.joblib')}")
    registry = ModelRegistry(artifacts)
    # A name may end in ".joblib" too, so a stored model of that name comes first.
    if isinstance(model, str) and (not model.endswith(".joblib") or registry.versions(model)):
        return registry.load(model)
    return _load_file(Path(model))


def _load_file(path: Path) -> "Model":
    from .manifest import read_model

    if not path.is_file():
        raise UnknownModelError(
            f"there is no file {path}; give the path of a .joblib artifact, or a name as a string"
        )
    name = path.absolute().parent.name
    model = read_model(read_file(path), f"{name}/{path.name}")
    if is_name(name) and is_version(path.stem):
        model.name, model.version = name, int(path.stem)
    return model


def parse_reference(reference: str) -> tuple[str, int | None]:
    name, pinned, version = reference.partition(":")
    if not is_name(name) or (pinned and not is_version(version)):
        raise UnknownModelError(f"there is no model {reference!r:.80}; give NAME or NAME:VERSION")
    return name, int(version) if pinned else None


def check_name(name: str) -> str:
    if not is_name(name):
        raise InputError(
            f"{name!r:.80} cannot name a model: use up to 60 letters, digits, '_', '-' and '.', "
            "and start with none of the last two"
        )
    return name


def name_from(text: str) -> str:
    """The closest valid name, for a file's stem."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-")[:60] or "model"


class ModelRegistry:
    """Stores each model as NAME/VERSION.joblib, beside four small files of version numbers.

    `live` names the version that answers, and `promoted` those that have been live. `latest` holds
    the highest number given out, and `deleted` the versions that were deleted. Any may be absent.
    An older copy of the folder would overwrite these, so a promotion also leaves an empty file,
    `live-VERSION-since-NANOSECONDS`, which such a copy neither replaces nor removes.

    `notify` is told when a promotion changes the positive class or its threshold.
    """

    def __init__(self, location: str | Path, notify: Callable[[str], None] = warnings.warn) -> None:
        self.storage, self._notify = open_storage(location), notify

    def names(self) -> list[str]:
        with self.storage.one_listing():
            return sorted(name for name in self.storage.folders() if self.versions(name))

    def versions(self, name: str) -> list[int]:
        files = self.storage.files(name) if is_name(name) else []
        stems = (file.removesuffix(".joblib") for file in files if file.endswith(".joblib"))
        return sorted(int(stem) for stem in stems if is_version(stem))

    def deleted(self, name: str) -> list[int]:
        return self._read_numbers(name, "deleted")

    def live(self, name: str, serving: int | None = None) -> int:
        """The version in `live`, unless a later promotion has superseded it.

        Without that file: `serving`, the last promoted, or the first.
        """
        if not (versions := self.versions(name)):
            known = ", ".join(self.names()) or "none yet"
            raise UnknownModelError(
                f"there is no model {name!r:.80} in {self.storage.location}; it has {known}"
            )
        promoted = [version for _, version in self._promotions(name)]
        try:
            text = self.storage.read(name, "live").decode("ascii", "replace").strip()
        except FileNotFoundError:
            return serving or (promoted or self._read_numbers(name, "promoted") or versions[:1])[-1]
        if not is_version(text):
            raise ArtifactError(f"{name}/live does not hold a version; promote one to mend it")
        return promoted[-1] if int(text) in promoted else int(text)

    def serving_order(self, name: str) -> list[int]:
        """The live version, and then those to fall back on if it is damaged, the latest first.

        Each of those was live once, was not rolled back, and takes the same requests.
        """
        promoted = sorted(self._read_numbers(name, "promoted"), reverse=True)
        try:
            live = self.live(name)
        except ArtifactError:
            return promoted
        return [live, *(earlier for earlier in promoted if earlier < live)]

    def path(self, name: str, version: int) -> Path | str:
        return self.storage.path(check_name(name), file_name(version))

    def load(self, reference: str, keep: Callable[[Content], Content] | None = None) -> "Model":
        """`keep` may move the file's bytes, of which the model's arrays are views."""
        from .manifest import read_model  # late, so that listing models does not load the engine

        name, version = parse_reference(reference)
        if version is None or not self.versions(name):
            version = self.live(name)
        try:
            content = self.storage.fetch(name, file_name(version))
        except FileNotFoundError:
            raise self._no_version(name, version) from None
        content = keep(content) if keep else content
        model = read_model(content, f"{name}/{file_name(version)}")
        model.name, model.version = name, version
        return model

    def save(self, model: "Model", name: str, promote: bool = False) -> int:
        """Store the next version once its bytes have been read back, and give its number."""
        from .manifest import read_model, write_model

        with self._writing(check_name(name)), self.storage.draft(name) as draft:
            write_model(model, draft)
            draft.flush()
            read_model(read_file(Path(draft.name)), f"nothing was stored: the new {name}")
            while True:
                version = self._take_number(name)
                with suppress(FileExistsError):  # a copy or an older release took the number
                    self.storage.publish(draft, name, file_name(version))
                    break
        model.name, model.version = name, version
        with self.storage.lock(name):
            if self.versions(name) == [version]:  # a first version goes live
                self._write_live(name, [version])
        if promote:
            self._make_live(model, name, version, force=False)
        return version

    def promote(self, name: str, version: int, force: bool = False) -> None:
        """Make a version live, once it has loaded and would break no caller."""
        self._make_live(self.load(f"{name}:{version}"), name, version, force)

    def delete(self, name: str, version: int) -> None:
        """Delete a version that is not live. Its number is never given out again."""
        self.live(name)  # which refuses an unknown name
        with self.storage.lock(name):
            if version not in self.versions(name):
                raise self._no_version(name, version)
            if version == self.live(name):
                raise InputError(f"{name}:{version} is live; promote another version first")
            self._write_numbers(name, "deleted", [*self.deleted(name), version])
            self.storage.delete(name, file_name(version))

    def _take_number(self, name: str) -> int:
        with self.storage.lock(name):
            used = self.versions(name)
            for file in ("latest", "live", "promoted", "deleted"):
                used += self._read_numbers(name, file)
            version = max(used, default=0) + 1
            self._write_numbers(name, "latest", [version])
        return version

    def _make_live(self, model: "Model", name: str, version: int, force: bool) -> None:
        """The checks load a model, so they run outside the lock, and again after a rival wins."""
        while True:
            order = self.serving_order(name)
            serving = model if order[:1] == [version] else self._first_loadable(name, order)
            changes = serving.schema.differences(model.schema) if serving else []
            if serving and changes and not force:
                raise InputError(
                    f"{name}:{version} is stored but was not made live, because it would break "
                    f"callers of version {serving.version}: {'; '.join(changes)}. "
                    f"To go ahead, run `asamblea promote {name} {version} --force`"
                )
            # Earlier versions remain fallbacks only if both schemas accept the same requests.
            alike = serving and not changes and not model.schema.differences(serving.schema)
            earlier = [number for number in reversed(order) if alike and number < version]
            with self.storage.lock(name):
                if version not in self.versions(name):
                    raise self._no_version(name, version)
                if self.serving_order(name) == order:
                    self._write_live(name, [*earlier, version])
                    self._record_promotion(name, version, order[:1])
                    break
        if serving and serving.decision and model.decision not in ("", serving.decision):
            self._notify(
                f"This promotion changes the decision.\n  {name}:{serving.version}: "
                f"{serving.decision}\n  {name}:{version}: {model.decision}"
            )

    def _promotions(self, name: str) -> list[tuple[int, int]]:
        """The time and the version of each, the oldest first."""
        found = filter(None, map(_PROMOTION.fullmatch, self.storage.files(name)))
        return sorted((int(match[2]), int(match[1])) for match in found)

    def _record_promotion(self, name: str, version: int, replaced: list[int]) -> None:
        earlier = self._promotions(name)
        # A first version goes live without a promotion, and an older release recorded none.
        for unrecorded in {*replaced} - {version, *(number for _, number in earlier)}:
            self._write_numbers(name, f"live-{unrecorded}-since-0", [])
        now = max([time.time_ns(), *(since + 1 for since, _ in earlier)])  # clocks may differ
        self._write_numbers(name, f"live-{version}-since-{now}", [])
        for since, number in earlier:
            if number == version:  # or a copy that is half done could show it as superseded
                self.storage.delete(name, f"live-{version}-since-{since}")

    def _first_loadable(self, name: str, versions: list[int]) -> "Model | None":
        for version in versions:
            with suppress(ArtifactError, UnknownModelError):
                return self.load(f"{name}:{version}")
        return None

    def _no_version(self, name: str, version: int) -> UnknownModelError:
        known = ", ".join(map(str, self.versions(name)))
        return UnknownModelError(f"{name} has no version {version}; it has {known}")

    def _read_numbers(self, name: str, file: str) -> list[int]:
        try:
            words = self.storage.read(name, file).decode("ascii", "replace").split()
        except FileNotFoundError:
            return []
        return [int(word) for word in words if is_version(word)]

    def _write_live(self, name: str, history: list[int]) -> None:
        self._write_numbers(name, "promoted", history)
        self._write_numbers(name, "live", history[-1:])

    def _write_numbers(self, name: str, file: str, numbers: list[int]) -> None:
        with self._writing(name):
            self.storage.write(name, file, b"".join(b"%d\n" % number for number in numbers))

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            place = self.storage.path(name, "")
            raise ArtifactError(f"nothing was stored in {place}: {error.strerror}") from error


def file_name(version: int) -> str:
    return f"{version}.joblib"


def list_versions(location: str | Path) -> list[dict[str, Any]]:
    """What `asamblea models` says of each stored version, read from its manifest alone."""
    registry, entries = ModelRegistry(location), []
    with registry.storage.one_listing():
        for name in registry.names():
            for version in registry.versions(name):
                entry: dict[str, Any] = {"name": name, "version": version, "live": False}
                entry |= dict.fromkeys(("task", "members", "rule", "metric", "score", "refused"))
                try:
                    entry["live"] = registry.live(name) == version
                    entry |= _summary(registry.storage.fetch(name, file_name(version)))
                except (ArtifactError, OSError) as error:
                    entry["refused"] = str(error)
                entries.append(entry)
    return entries


def _summary(content: Content) -> dict[str, Any]:
    text, _ = format.read(content)
    try:
        manifest = json.loads(text)
        summary = {"task": manifest["schema"]["target"]["task"], "rule": manifest["default"]}
        summary["members"] = len(manifest["members"])
        if evaluation := Report.model_validate(manifest["report"]).evaluation:
            summary |= {"metric": evaluation.metric, "score": evaluation.metrics[evaluation.metric]}
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ArtifactError("its manifest is invalid") from error
    return summary

"""A folder of models: NAME/VERSION.joblib, and NAME/live, which names the version in use."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedRandom
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ArtifactError, InputError, UnknownModelError

if TYPE_CHECKING:
    from ..model import Model

_NAME = re.compile(r"\w[\w.-]{0,59}")
_VERSION = re.compile(r"[1-9][0-9]{0,8}")
_ABANDONED = 24 * 3600  # seconds after which a draft can only be a killed trainer's


def load(model: str, artifacts: str | Path = "artifacts") -> "Model":
    """The live version of `NAME`, or the version that `NAME:3` pins."""
    return Shelf(artifacts).load(model)


def parse_reference(reference: str) -> tuple[str, int | None]:
    name, pinned, version = reference.partition(":")
    if not _NAME.fullmatch(name) or (pinned and not _VERSION.fullmatch(version)):
        raise UnknownModelError(f"there is no model {reference!r:.80}; give NAME or NAME:VERSION")
    return name, int(version) if pinned else None


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r:.80} cannot name a model: use up to 60 letters, digits, '_', '-' and '.', "
            "and start with none of the last two"
        )
    return name


def name_from(text: str) -> str:
    """The closest valid name, for a file's stem."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-")[:60] or "model"


class Shelf:
    """Readers never see a partial file, and no writer replaces a version."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)

    def names(self) -> list[str]:
        return sorted(name for name in _listing(self.folder) if self.versions(name))

    def versions(self, name: str) -> list[int]:
        files = _listing(self.folder / name) if _NAME.fullmatch(name) else []
        stems = (file.removesuffix(".joblib") for file in files if file.endswith(".joblib"))
        return sorted(int(stem) for stem in stems if _VERSION.fullmatch(stem))

    def live(self, name: str) -> int:
        """The version last promoted, or else the first."""
        if not (versions := self.versions(name)):
            known = ", ".join(self.names()) or "none yet"
            raise UnknownModelError(
                f"there is no model {name!r:.80} in {self.folder}; it has {known}"
            )
        try:
            text = (self.folder / name / "live").read_text("ascii", "replace").strip()
        except FileNotFoundError:
            return versions[0]
        if not _VERSION.fullmatch(text):
            raise ArtifactError(f"{name}/live does not hold a version; promote one to mend it")
        return int(text)

    def path(self, name: str, version: int) -> Path:
        return self.folder / check_name(name) / f"{version}.joblib"

    def load(self, reference: str) -> "Model":
        from .files import read_model  # listing models need not wait for numba

        name, version = parse_reference(reference)
        if version is None or not self.versions(name):
            version = self.live(name)
        try:
            model = read_model(self.path(name, version))
        except FileNotFoundError:
            known = ", ".join(map(str, self.versions(name)))
            raise UnknownModelError(f"{name} has no version {version}; it has {known}") from None
        model.name, model.version = name, version
        return model

    def save(self, model: "Model", name: str, promote: bool = False) -> int:
        """Store the next version, and give its number."""
        from .files import write_model

        with self._draft(check_name(name)) as (file, draft):
            write_model(model, file)
            _flush(file)
            while True:
                version = max(self.versions(name), default=0) + 1
                with suppress(FileExistsError):  # another trainer took the number
                    os.link(draft, self.path(name, version))  # unlike a rename, it never replaces
                    break
        model.name, model.version = name, version
        if promote:
            self._make_live(model, name, force=False)
        return version

    def promote(self, name: str, version: int, force: bool = False) -> None:
        """Make a version live, once it has loaded and would break no caller."""
        self._make_live(self.load(f"{name}:{version}"), name, force)

    def _make_live(self, model: "Model", name: str, force: bool) -> None:
        changes = []
        with suppress(ArtifactError, UnknownModelError):  # a damaged version must be replaceable
            if not force and self.live(name) != model.version:
                changes = self.load(name).schema.differences(model.schema)
        if changes:
            raise InputError(
                f"{name}:{model.version} is stored but was not made live, because it would break "
                f"callers of version {self.live(name)}: {'; '.join(changes)}. "
                f"To go ahead, run `asamblea promote {name} {model.version} --force`"
            )
        with self._draft(name) as (file, draft):
            file.write(f"{model.version}\n".encode())
            _flush(file)
            draft.replace(self.folder / name / "live")

    @contextmanager
    def _draft(self, name: str) -> Iterator[tuple[BufferedRandom, Path]]:
        """A hidden file beside the versions, which is gone afterwards whatever happened."""
        folder = self.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        for old in folder.glob(".*.draft"):
            with suppress(OSError):
                if time.time() - old.stat().st_mtime > _ABANDONED:
                    old.unlink()
        draft = folder / f".{secrets.token_hex(8)}.draft"
        try:
            with draft.open("x+b") as file:
                yield file, draft
        except OSError as error:
            raise ArtifactError(f"nothing was stored in {folder}: {error.strerror}") from error
        finally:
            draft.unlink(missing_ok=True)


def _flush(file: BufferedRandom) -> None:
    """Have the bytes on disk before the file gets its name, in case the power fails."""
    file.flush()
    os.fsync(file.fileno())


def _listing(folder: Path) -> list[str]:
    try:
        return [entry.name for entry in folder.iterdir()]
    except (FileNotFoundError, NotADirectoryError):
        return []

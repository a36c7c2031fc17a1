"""One model to and from one artifact file, checked both ways."""

from io import BufferedRandom
from pathlib import Path

from pydantic import ValidationError

from ..errors import ArtifactError
from ..model import Model
from . import container
from .checks import check_probes, check_structure, make_probes
from .manifest import Manifest, describe, restore


def write_model(model: Model, file: BufferedRandom) -> None:
    check_structure(model.schema, model.ensemble)
    manifest, pools = describe(model, make_probes(model.schema, model.ensemble))
    container.write(file, manifest.model_dump_json(by_alias=True), pools)


def read_model(path: Path) -> Model:
    try:
        text, pools = container.read(path)
        model, probes = restore(_parse(text), pools)
        check_structure(model.schema, model.ensemble)
        check_probes(model.ensemble, probes)
    except ArtifactError as error:
        raise ArtifactError(f"{path.parent.name}/{path.name} was refused: {error}") from error
    return model


def _parse(text: str) -> Manifest:
    try:
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ArtifactError(f"its manifest is invalid at {place!r}: {first['msg']}") from error

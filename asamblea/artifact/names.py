"""What a model may be called, and how `NAME:3` refers to one of its versions."""

import re

from ..errors import InputError, UnknownModelError

is_name = re.compile(r"\w[\w.-]{0,59}").fullmatch
is_version = re.compile(r"[1-9][0-9]{0,8}").fullmatch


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

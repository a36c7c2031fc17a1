"""A request's options, from its query string and its body."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import ValidationError

from ..errors import InputError
from .schemas import ModelChoice

_O = TypeVar("_O", bound=ModelChoice)


def read_options(kind: type[_O], query: bytes, body: Mapping[str, Any] | None = None) -> _O:
    """A body's values must have their JSON types; a query string can only spell them."""
    pairs = parse_qsl(query.decode(errors="replace"), keep_blank_values=True)
    for name in (*(body or ()), *(name for name, _ in pairs)):
        if name not in kind.model_fields:
            known = ", ".join(kind.model_fields)
            raise InputError(f"there is no option {name!r:.80} here; the options are {known}")
    given: dict[str, Any] = {}
    try:
        sources = [kind.model_validate({name: text}) for name, text in set(pairs)]
        for source in (*sources, kind.model_validate(body or {}, strict=True)):
            for name in source.model_fields_set:
                value = getattr(source, name)
                if value is not None and given.setdefault(name, value) != value:
                    raise InputError(f"option {name!r} is given twice, with different values")
    except ValidationError as error:
        raise InputError(explain(error.errors())) from None
    return kind.model_validate(given)


def explain(errors: Iterable[Any]) -> str:
    """The first of pydantic's errors, as one sentence."""
    first = next(iter(errors))
    if first["loc"][0] == "positive":
        return "option 'positive' should be a label: text, a number, true or false"
    return f"option {first['loc'][-1]!r} {first['msg'].removeprefix('Input ')}"

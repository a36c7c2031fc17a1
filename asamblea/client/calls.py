"""A served model's methods, over HTTP. They take and give what `Model`'s do."""

import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from math import prod
from typing import Any, NamedTuple, Self
from urllib.parse import quote, urlencode

import httpx
import numpy as np
import orjson

from ..arrays import Array, Floats
from ..errors import InputError, InputWarning, TooLargeError
from ..explain.explanation import Explanation
from ..io.dataframes import as_cells
from ..io.table import Table
from ..io.tensors import JSON_CELLS, LENGTH_HEADER, unpack
from .rows import Rows, as_list, for_model, instances_body, part_size, read_rows, tensors_body
from .transport import send

_JSON = {"content-type": "application/json"}
# By field of the JSON answer: the binary protocol's output for it.
_OUTPUTS = {"predictions": "output-0", "probabilities": "predict_proba", "votes": "votes"}
_ROUTES = {"votes": "/ensemble/members", "contributions": "/explain"}
# Warnings are plain sentences, which end with the first row that they apply to.
_WARNED_ROW = re.compile(r"(?<= in row )\d+(?=\.$)")


class _Part(NamedTuple):
    """The answer to one request."""

    values: Any
    model: str  # NAME:VERSION
    warnings: list[str]


class Client:
    """Calls a running server with the rows, and for the arrays, of a `Model`'s methods.

    Many rows go in several requests, which one version answers. Threads may share a client. A bad
    cell raises `InputError` with its `row` and `feature`, and the server's warnings are issued as
    `InputWarning`.

    Args:
        url: The server's address, with `http://` or `https://`.
        key: One of the server's `ASAMBLEA_API_KEYS`.
        timeout: Seconds to wait for a connection, or for the next bytes of a response.
        retries: How often to repeat a request after a 502, a 503 or a lost connection.

    Example:
        >>> with Client("http://localhost:8000") as client:
        ...     client.predict([{"city": "Oslo", "rooms": 3}], model="homes")
        array(['yes'], dtype=object)
    """

    def __init__(
        self, url: str, *, key: str | None = None, timeout: float = 60, retries: int = 5
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"the URL must start with http:// or https://, unlike {url!r}")
        headers = {b"authorization": b"Bearer " + key.strip().encode()} if key else {}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout)
        self._send = partial(send, self._http, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. Leaving a `with` block does this too."""
        self._http.close()

    def models(self) -> list[dict[str, Any]]:
        """Describe each live model: its features, classes, rules, versions and an example.

        Example:
            >>> [described["model"] for described in client.models()]
            ['homes', 'prices']
        """
        return list(self._send("/models").json()["models"])

    def drift(self, model: str | None = None) -> dict[str, Any]:
        """Compare the rows that the server has recently predicted with the training rows.

        Returns:
            The response of `GET /drift`, which has the fields of `Model.drift`.

        Example:
            >>> client.drift("homes")["drifted"]
            ['rooms']
        """
        return dict(self._send(f"/drift?{urlencode(_given({'model': model}))}").json())

    def predict(
        self,
        rows: Any,
        model: str | None = None,
        *,
        rule: str | None = None,
        threshold: float | None = None,
        positive: Any = None,
        ids: Any = None,
    ) -> Array:
        """Predict a label or a value for each row.

        Args:
            rows: A numpy array, a list of lists or of dicts, a dict of columns, or a pandas or
                polars frame, of shape (rows, features).
            model: `NAME` or `NAME:VERSION`. Without it, the server's default model answers.
            rule: How the members combine, if not by the model's default.
            threshold: With two classes, the probability from which `positive` is predicted.
            positive: The label that `threshold` is for. Both default to the model's own.
            ids: A text or a whole number for each row, which names it in the prediction log.

        Returns:
            An array of shape (rows,).

        Example:
            >>> client.predict(frame, "homes", threshold=0.3, positive="yes")
            array(['yes', 'no'], dtype=object)
        """
        options = {"rule": rule, "threshold": threshold, "positive": positive}
        return _join(self._ask("predictions", rows, model, options, ids))

    def predict_proba(
        self, rows: Any, model: str | None = None, *, rule: str | None = None, ids: Any = None
    ) -> Floats:
        """Give each class's probability. The arguments are as in `predict`.

        Returns:
            An array of shape (rows, classes), in the order of the model's `classes`.

        Example:
            >>> client.predict_proba(frame, "homes")
            array([[0.2, 0.8], [0.9, 0.1]])
        """
        return _join(self._ask("probabilities", rows, model, {"rule": rule}, ids))

    def predict_interval(
        self,
        rows: Any,
        coverage: float = 0.9,
        model: str | None = None,
        *,
        rule: str | None = None,
        ids: Any = None,
    ) -> Floats:
        """Give a regression's intervals. The other arguments are as in `predict`.

        Args:
            coverage: About this share of the intervals hold the true value.

        Returns:
            The lower and upper ends, in an array of shape (rows, 2).

        Example:
            >>> client.predict_interval(frame, 0.8, "prices")
            array([[180.5, 240.1], [95.0, 154.6]])
        """
        parts = self._ask("intervals", rows, model, {"rule": rule, "coverage": coverage}, ids)
        return np.array(list(chain(*parts)), np.float64).reshape(-1, 2)

    def predict_set(
        self,
        rows: Any,
        coverage: float = 0.9,
        model: str | None = None,
        *,
        rule: str | None = None,
        ids: Any = None,
    ) -> list[list[Any]]:
        """Give a classifier's label sets. The other arguments are as in `predict`.

        Args:
            coverage: About this share of the sets hold the true label.

        Returns:
            A list of labels for each row.

        Example:
            >>> client.predict_set(frame, 0.95, "homes")
            [['no', 'yes'], ['no']]
        """
        return list(
            chain(*self._ask("sets", rows, model, {"rule": rule, "coverage": coverage}, ids))
        )

    def votes(self, rows: Any, model: str | None = None) -> Array:
        """Give each member's own prediction. `rows` and `model` are as in `predict`.

        Returns:
            An array of shape (rows, members).

        Example:
            >>> client.votes(frame, "homes")
            array([['yes', 'no', 'yes'], ['no', 'no', 'no']], dtype=object)
        """
        return _join(self._ask("votes", rows, model, {}))

    def explain(
        self,
        rows: Any,
        model: str | None = None,
        *,
        rule: str | None = None,
        label: Any = None,
        top: int | None = None,
    ) -> Explanation:
        """Give each column's contribution. `rows`, `model` and `rule` are as in `predict`.

        Args:
            label: The class to explain, if not the positive one of two or the predicted one.
            top: Also list this many of each row's strongest reasons.

        Returns:
            What `Model.explain` does.

        Example:
            >>> client.explain(frame, "homes", top=1).reasons[0]
            [{'feature': 'rooms', 'value': 3, 'contribution': 0.21}]
        """
        parts = self._ask("contributions", rows, model, {"rule": rule, "label": label, "top": top})
        first = parts[0]

        def joined(name: str, join: Callable[[list[Any]], Any]) -> Any:
            return None if first[name] is None else join([part[name] for part in parts])

        def table(lists: list[Any]) -> Floats:
            return np.array(list(chain(*lists)), np.float64).reshape(-1, len(first["features"]))

        return Explanation(
            **{name: first[name] for name in ("method", "scale", "features")},
            **{name: joined(name, _join) for name in ("predictions", "labels")},
            **{name: joined(name, np.concatenate) for name in ("output", "baseline")},
            probability=joined("probability", np.concatenate),
            **{name: joined(name, table) for name in ("contributions", "standard_errors")},
            reasons=joined("reasons", lambda lists: list(chain(*lists))),
        )

    def evaluate(
        self,
        rows: Any,
        targets: Any,
        model: str | None = None,
        *,
        rule: str | None = None,
        threshold: float | None = None,
        positive: Any = None,
        by: str | None = None,
    ) -> dict[str, Any]:
        """Score the model on labelled rows, which go in one request.

        Args:
            targets: The right answers, of shape (rows,). A row whose target is None is skipped.
                The other arguments are as in `predict`.
            by: A column of the rows. Each of its values, up to 100, is also scored on its own.

        Returns:
            The response of `POST /evaluate`. The server's warnings stay in it.

        Example:
            >>> client.evaluate(frame, ["yes", "no"], "homes")["metrics"]["accuracy"]
            1.0
        """
        fields = {"model": model, "rule": rule, "threshold": threshold, "positive": positive}
        fields["by"] = by
        rows = self._for_model(read_rows(rows), model)
        body = instances_body(rows, {"targets": as_list(as_cells(targets)), **_given(fields)})
        return dict(self._send("/evaluate", body, _JSON).json())

    def _ask(
        self, field: str, given: Any, model: str | None, options: dict[str, Any], ids: Any = None
    ) -> list[Any]:
        rows, options = read_rows(given), _given(options)
        if ids is not None and len(ids := as_list(as_cells(ids))) != len(rows):
            raise InputError(
                f"there are {len(rows):,} rows but {len(ids):,} ids; give one for each"
            )
        if isinstance(rows, list) and not rows and (model := model or self._default):
            # In JSON, an empty answer would have neither a shape nor a type.
            rows = np.empty((0, len(self._describe(model)["features"])))
        binary = field in _OUTPUTS and not ids
        if isinstance(rows, Table) and (rows.index or not binary):
            rows = self._for_model(rows, model)
        ask: Callable[..., _Part] = self._ask_json
        if binary and not isinstance(rows, list) and (model := model or self._default):
            ask = self._ask_binary
        parts: list[Any] = []
        start, size = 0, part_size(rows)
        while start < len(rows) or not parts:
            stop = start + size
            some = rows.part(start, stop) if isinstance(rows, Table) else rows[start:stop]
            if ids:
                options["ids"] = ids[start:stop]
            try:
                values, model, notes = ask(field, some, model, options)
            except TooLargeError:
                if len(some) <= 1:
                    raise
                size = len(some) // 2
                continue
            except InputError as error:
                # The server counts a request's rows, and the caller all of theirs.
                raise (error.renumbered(start + error.row) if error.row else error) from None
            for note in notes:
                warnings.warn(_renumber_warning(note, start), InputWarning, stacklevel=3)
            parts.append(values)
            start += size
        return parts

    def _for_model(self, rows: Rows, model: str | None) -> Rows:
        """Do here what records cannot tell the server: a frame's column order, and its index."""
        if isinstance(rows, Table) and (model := model or self._default):
            return for_model(rows, self._describe(model))
        return rows

    def _describe(self, model: str) -> dict[str, Any]:
        return dict(self._send(f"/models/{_in_path(model)}").json())

    def _ask_json(
        self, field: str, rows: Rows, model: str | None, options: dict[str, Any]
    ) -> _Part:
        fields = _given({"model": model, "probabilities": field == "probabilities" or None})
        route = _ROUTES.get(field, "/predict")
        # Not orjson, which reads an integer label past 64 bits as a float.
        answer = self._send(route, instances_body(rows, fields | options), _JSON).json()
        if field not in answer:
            raise InputError(
                "a classification model has predict_set, and a regression model predict_interval"
            )
        values = answer if route == "/explain" else answer[field]
        return _Part(values, f"{answer['model']}:{answer['version']}", answer["warnings"])

    def _ask_binary(
        self, field: str, rows: Array | Table, model: str, options: dict[str, Any]
    ) -> _Part:
        route = f"/v2/models/{_in_path(model)}/infer"
        response = self._send(route, *tensors_body(rows, _OUTPUTS[field], options))
        body, length = memoryview(response.content), int(response.headers[LENGTH_HEADER])
        answer = orjson.loads(body[:length])
        [output] = answer["outputs"]
        values = unpack(body[length:], output["datatype"], prod(output["shape"]))
        if output["parameters"]["content_type"] == JSON_CELLS:
            values = np.frompyfunc(json.loads, 1, 1)(values)
        return _Part(
            values.reshape(output["shape"]),
            f"{answer['model_name']}:{answer['model_version']}",
            answer.get("parameters", {}).get("warnings", "").splitlines(),
        )

    @cached_property
    def _default(self) -> str | None:
        """A server keeps its default for life. The binary protocol has to name it."""
        name: str | None = self._send("/models").json()["default"]
        return name


def _in_path(model: str) -> str:
    return quote(model, safe=":").replace(".", "%2E")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _renumber_warning(warning: str, start: int) -> str:
    return _WARNED_ROW.sub(lambda number: str(int(number[0]) + start), warning)


def _join(parts: list[Any]) -> Array:
    """One array. Labels from JSON are numbers where that changes none of them, or else objects."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    values = np.array(list(chain(*parts)), object)
    kinds = set(map(type, values.flat))
    if len(kinds) == 1 and str not in kinds:
        with suppress(OverflowError):
            return values.astype(kinds.pop())
    return values

"""Other model servers' protocols, so that their callers need no change."""

from typing import TYPE_CHECKING

from . import mlflow, v1, v2

if TYPE_CHECKING:
    from ..app import Service


def install(service: "Service") -> None:
    for protocol in (v1, v2, mlflow):
        protocol.install(service)

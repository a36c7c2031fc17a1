"""A client for a running server. It needs only numpy and httpx, and never imports numba."""

from .calls import Client
from .transport import AccessError, ServerError, UnavailableError

__all__ = ["AccessError", "Client", "ServerError", "UnavailableError"]

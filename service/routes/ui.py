"""`/ui`: static files for the page that tries the models."""

from pathlib import Path

from fastapi import HTTPException, Request, Response
from starlette.responses import RedirectResponse
from starlette.staticfiles import StaticFiles

from ...report.document import BASE_POLICY, SCRIPTS, STYLE, metrics_script
from ..routing import Router

_HERE = Path(__file__).parents[1] / "ui"
_ASSETS = {path.name: path for path in (*SCRIPTS, STYLE, *_HERE.glob("*.js"), _HERE / "page.css")}
_HEADERS = {
    "Content-Security-Policy": (
        f"{BASE_POLICY}; script-src 'self'; connect-src 'self'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # kept, but checked against its ETag after an upgrade
}


def install(router: Router) -> None:
    router.allow_keyless("/ui", "/ui/*")

    @router.api.get("/ui", include_in_schema=False)
    async def page(request: Request) -> Response:
        return _send(_HERE / "page.html", request)

    @router.api.get("/ui/", include_in_schema=False)
    async def page_with_a_slash() -> Response:
        return RedirectResponse("../ui")  # the page's own paths are relative to that one

    @router.api.get("/ui/{name}", include_in_schema=False)
    async def asset(name: str, request: Request) -> Response:
        if name == "metrics.js":
            return Response(metrics_script(), headers=_HEADERS, media_type="text/javascript")
        if name not in _ASSETS:
            raise HTTPException(404, "the page has no such file")
        return _send(_ASSETS[name], request)


def _send(path: Path, request: Request) -> Response:
    response = StaticFiles().file_response(path, path.stat(), request.scope)
    response.headers.update(_HEADERS)
    return response

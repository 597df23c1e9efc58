"""The help desk as a web chat, with the supervisor's console beside it. Start it with `make shop`."""

import secrets
from hashlib import sha256
from pathlib import Path

from clerk import TOUR
from fastapi import FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.staticfiles import StaticFiles

from checkrein import Actor, Harness, chat_app, console_app

HERE = Path(__file__).parent


def visitor(request: Request) -> Actor | None:
    """A stranger with a cookie. The actor's id goes on record, so it is not the cookie itself."""
    cookie = request.cookies.get("visitor")
    return Actor(f"visitor-{sha256(cookie.encode()).hexdigest()[:20]}") if cookie else None


def supervisor(request: Request) -> tuple[Actor, str]:
    """Whoever can reach this machine's port is Sam. A real shop puts its staff's sign-in here."""
    return Actor("sam"), "approver"


def start() -> FastAPI:
    harness = Harness.load(HERE / "checkrein.toml")
    console = console_app(harness, identify=supervisor)
    # The console's lifespan runs the worker, which makes an approved call even when the customer has left.
    app = FastAPI(openapi_url=None, lifespan=lambda _: console.router.lifespan_context(console))
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @app.get("/welcome")
    def welcome(request: Request, response: Response) -> list[str]:
        """Gives a new visitor their cookie, and the page the lines of the tour."""
        if not visitor(request):
            response.set_cookie("visitor", secrets.token_urlsafe(), 30 * 86400, httponly=True, samesite="strict")
        return TOUR

    app.mount("/chat", chat_app(harness, "support", identify=visitor))
    app.mount("/console", console)
    app.mount("/", StaticFiles(directory=HERE / "page", html=True))
    return app

"""The Flask application: the static page, the API, and the checks before and after each request."""

import logging

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from firmware_protocol.errors import RigwatchError
from trainer.dashboard import access, actions, views
from trainer.dashboard.context import Context, answer

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 16 * 1024
_PUBLIC = ("page", "static")


def create_app(context: Context, token: str | None) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.extensions["rigwatch"] = context
    app.register_blueprint(views.routes, url_prefix="/api")
    app.register_blueprint(actions.routes, url_prefix="/api")

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.before_request
    def check() -> None:
        if token is None:
            access.check_host(request)
        if request.endpoint not in _PUBLIC and request.routing_exception is None:
            access.check_caller(request, token)

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(access.RESPONSE_HEADERS)
        if request.endpoint not in _PUBLIC:
            response.headers["Cache-Control"] = "no-store"
        return response

    @app.errorhandler(Exception)
    def explain(error: Exception) -> Response:
        if isinstance(error, RigwatchError):
            return answer({"error": str(error)}, 400)
        if isinstance(error, HTTPException):
            return answer({"error": error.description}, error.code or 500)
        log.error("the dashboard failed at %r", request.path, exc_info=error)
        return answer({"error": "something went wrong; the log of `rigwatch serve` has more"}, 500)

    return app

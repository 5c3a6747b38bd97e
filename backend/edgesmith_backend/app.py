"""Builds the FastAPI application."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.routing import APIRoute
from pydantic.alias_generators import to_camel

from edgesmith_backend import problems, ui
from edgesmith_backend.access.headers import SecurityHeaders
from edgesmith_backend.metrics import Metrics
from edgesmith_backend.read_limiter import ReadLimiter
from edgesmith_backend.request_log import RequestLogger
from edgesmith_backend.routers import (
    budgets,
    builds,
    bundles,
    catalog,
    comparisons,
    conversions,
    datasets,
    design,
    events,
    fits,
    health,
    jobs,
    models,
    operation,
    projects,
    rebuilds,
    reports,
    runs,
    search,
    sessions,
    studies,
    trials,
    users,
)
from edgesmith_backend.services import Services

PREFIX = "/api/v1"
# A request is matched against each in turn, so the most called come first.
ROUTERS = (
    jobs, builds, models, runs, health, sessions, users, projects, catalog, search, design, conversions, datasets,
    bundles, reports, trials, comparisons, studies, budgets, fits, rebuilds, events, operation,
)  # fmt: skip


def _operation_id(route: APIRoute) -> str:
    return to_camel(route.name)


def create_api() -> FastAPI:
    """The routes without services, which is enough to generate the OpenAPI document."""
    app = FastAPI(
        title="Edgesmith",
        version=version("edgesmith"),
        openapi_url=f"{PREFIX}/openapi.json",
        # These two pages load their scripts from outside hosts.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=_operation_id,
        responses=problems.RESPONSES,
    )
    problems.install(app)
    app.add_middleware(SecurityHeaders)
    app.add_middleware(RequestLogger)
    app.include_router(sessions.open_router, prefix=PREFIX)
    for module in ROUTERS:
        app.include_router(module.router, prefix=PREFIX)
    return app


def create_app(services: Services, checker: design.Checker, static: Path = ui.STATIC) -> FastAPI:
    """`checker` must do its work in another process."""
    app = create_api()
    app.state.services = services
    app.state.checker = checker
    # A read of PostgreSQL mostly waits for another process, so a few can overlap.
    app.state.read_limiter = ReadLimiter(1 if services.engine.dialect.name == "sqlite" else 4)
    app.state.metrics = Metrics(services)
    # As the default, and not a mount, so that a known path with the wrong method still gets its 405.
    app.router.default = ui.SinglePage(static)
    return app

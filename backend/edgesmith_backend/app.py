"""Builds the FastAPI application."""

import asyncio
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, FastAPI
from fastapi.routing import APIRoute
from pydantic.alias_generators import to_camel

from edgesmith_backend import problems, ui
from edgesmith_backend.access.headers import SecurityHeaders
from edgesmith_backend.database import API_SESSIONS
from edgesmith_backend.request_log import RequestLogger
from edgesmith_backend.request_metrics import RequestMetrics
from edgesmith_backend.routers import (
    budgets,
    builds,
    bundles,
    catalog,
    comparisons,
    conversions,
    datasets,
    design,
    devices,
    events,
    fits,
    generations,
    graphs,
    health,
    jobs,
    machines,
    models,
    operation,
    packages,
    projects,
    rebuilds,
    reports,
    runs,
    search,
    sessions,
    studies,
    sweeps,
    syntheses,
    trials,
    users,
)
from edgesmith_backend.services import Services

PREFIX = "/api/v1"
# A request is matched against each in turn, so the most called come first.
ROUTERS = (
    jobs, builds, models, runs, health, sessions, users, projects, catalog, search, design, conversions, datasets,
    bundles, reports, trials, comparisons, studies, budgets, fits, rebuilds, sweeps, machines, graphs, events,
    devices, packages, syntheses, generations, operation,
)  # fmt: skip


def _operation_id(route: APIRoute) -> str:
    return to_camel(route.name)


def _routers() -> list[APIRouter]:
    return [sessions.open_router, *(module.router for module in ROUTERS)]


def operation_names() -> list[str]:
    return [route.name for router in _routers() for route in router.routes if isinstance(route, APIRoute)]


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
    for router in _routers():
        app.include_router(router, prefix=PREFIX)
    return app


def create_app(
    services: Services, checker: design.Checker, metrics: RequestMetrics, static: Path = ui.STATIC
) -> FastAPI:
    """`checker` must do its work in another process."""
    app = create_api()
    app.state.services = services
    app.state.checker = checker
    app.state.metrics = metrics
    # Apart, so that no page waits behind uploads that are being stored, or behind a locked database.
    app.state.read_slots = asyncio.Semaphore(API_SESSIONS)
    app.state.write_slots = asyncio.Semaphore(API_SESSIONS)
    # As the default, and not a mount, so that a known path with the wrong method still gets its 405.
    app.router.default = ui.SinglePage(static)
    return app

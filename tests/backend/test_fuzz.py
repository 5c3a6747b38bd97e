import schemathesis

from tests.backend.calls import one_of_everything
from tests.support.fuzzing import fuzz
from tests.support.server import TOKEN


def test_schemathesis_finds_no_server_error(app, api):
    """A slice of benchmarks/service_fuzz.py: the operations that take a body, but for those of a child process."""
    schema = schemathesis.openapi.from_asgi("/api/v1/openapi.json", app)
    statuses = fuzz(
        schema,
        TOKEN,
        one_of_everything(api) | {"name": "spare"},
        examples=3,
        modes=[schemathesis.GenerationMode.POSITIVE],
        wanted=lambda operation: operation.body and "check" not in operation.path,
    )
    assert len(statuses) > 40 and {200, 201, 422} <= set(statuses)

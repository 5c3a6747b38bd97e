"""Calls that the tests of the API share."""

from fastapi.testclient import TestClient

PASSWORD = "correct horse battery"


def created(response):
    assert response.status_code == 201, response.text
    return response.json()


def refused(response, status):
    assert response.status_code == status, response.text
    assert set(response.json()) == {"code", "detail", "fields"}
    return response.json()["detail"]


def upload(api, to="models", **fields):
    return created(api.post(f"/{to}", files={"file": ("net.onnx", b"bytes")}, data=fields))["id"]


def build(api, model, target="cpu", **options):
    return created(api.post(f"/models/{model}/builds", json={"target": target, "options": options}))["id"]


def run(api, build_id, **arguments):
    return created(api.post(f"/builds/{build_id}/runs", **arguments))["id"]


def ids(api, path):
    return [item["id"] for item in api.get(path).json()["items"]]


def add_user(api, name, **fields):
    """A browser in which a new user has signed in."""
    created(api.post("/users", json={"name": name, "password": PASSWORD, **fields}))
    return sign_in(api, name=name, password=PASSWORD)


def browser_for(api):
    browser = TestClient(api.app, str(api.base_url))
    browser.portal = api.portal  # one event loop for all, and not one for each request
    return browser


def sign_in(api, **credentials):
    browser = browser_for(api)
    session = browser.post("/session", json=credentials).raise_for_status().json()
    browser.headers["X-CSRF-Token"] = session["csrf_token"]
    return browser


def one_of_everything(api):
    """An id for each parameter that a path can have. The jobs are all in one new project."""
    project = created(api.post("/projects", json={"name": "Secret plans"}))["id"]
    model = upload(api, project_id=project)
    built, for_tta = build(api, model), build(api, model, "tta")

    def made(path, **arguments):
        return created(api.post(path, **arguments))["id"]

    return {
        "project_id": project,
        "model_id": model,
        "job_id": upload(api, project_id=project),
        "dataset_id": upload(api, "datasets", project_id=project),
        "build_id": built,
        "other_build_id": for_tta,
        "run_id": run(api, built),
        "conversion_id": made(f"/models/{model}/conversions", json={"format": "nnl"}),
        "trial_id": made(f"/builds/{built}/trials", files={"file": b"x"}),
        "package_id": made(f"/builds/{built}/packages", json={"ecosystem": "arduino"}),
        "synthesis_id": made(f"/builds/{for_tta}/syntheses", json={}),
        "generation_id": made(f"/builds/{built}/generations", json={"tokens": [1]}),
        "support_id": made(f"/models/{model}/supports"),
        "sweep_id": made(f"/models/{model}/sweeps", json={}),
        "fit_id": made(f"/models/{model}/fits", json={"limits": {"ram": 1}}),
        "budget_id": made(f"/projects/{project}/budgets", json={"name": "spare", "limits": {"ram": 1}}),
        "comparison_id": made(f"/models/{model}/comparisons", json={"candidates": [{"target": "cpu"}]}),
        "machine_id": made(
            "/machines", json={"project_id": project, "target": "dsp", "name": "spare", "description": {}}
        ),
        "user_id": made("/users", json={"name": "spare", "password": PASSWORD}),
        "token_id": made("/tokens", json={"name": "spare"}),
    }

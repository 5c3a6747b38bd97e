"""The search gives every hit, the nearest name first."""

from tests.backend.calls import add_user, created


def test_the_typed_name_comes_first_and_no_hit_is_left_out(api):
    project = created(api.post("/projects", json={"name": "Planet"}))["id"]
    names = ["net.onnx", "net_a.onnx", *(f"resnet{at}.onnx" for at in range(21))]
    for name in names:
        created(api.post("/models", files={"file": (name, b"bytes")}, data={"project_id": project}))

    def titles(client=api, **query):
        response = client.get("/search", params={"q": "NET"} | query).raise_for_status()
        return [hit["title"] for hit in response.json()], int(response.headers["X-Total-Count"])

    everything = [*names[:2], "Planet", *names[:1:-1]]
    assert titles() == (everything, 24)
    assert titles(limit=5, offset=20) == (everything[20:], 24)
    assert titles(kind="project") == (["Planet"], 1)
    assert titles(project_id="0" * 32) == titles(q="net%") == ([], 0)
    assert titles(add_user(api, "stranger"), project_id=project) == ([], 0)

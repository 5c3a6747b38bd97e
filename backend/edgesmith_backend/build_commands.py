"""A stored build as the shell commands that make it again."""

import json
import shlex

from edgesmith.command_line import compile_command
from edgesmith_backend.tables import Build, Model


def cli_command(build: Build, model: Model) -> str:
    """For a folder that holds the uploads under their own names."""
    data = {"calibration": build.calibration_name, "validation": build.validation_name}
    return compile_command(model.name, build.target, build.options | data)


def curl_command(build: Build, url: str) -> str:
    """`url` is that of the model's builds."""
    body = {"target": build.target, "options": build.options}
    lines = []
    for use in ("calibration", "validation"):
        if dataset_id := getattr(build, f"{use}_id"):
            body[f"{use}_id"] = dataset_id
        elif getattr(build, f"{use}_name"):
            lines.append(f"# The {use} data was deleted. Upload it again, and put its id for DATASET.")
            body[f"{use}_id"] = "DATASET"
    rest = shlex.join(["-H", "Content-Type: application/json", "-d", json.dumps(body), url])
    return "\n".join([*lines, f'curl --fail-with-body -H "Authorization: Bearer $EDGESMITH_TOKEN" {rest}'])

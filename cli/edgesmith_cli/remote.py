"""Has a server make a budget's builds and runs, and finds earlier ones there."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from edgesmith.descriptions import read_text
from edgesmith.errors import EdgesmithError
from edgesmith.gate import Baseline, Budget, Entry, Figures
from edgesmith.options import ImportOptions
from edgesmith.report.board import read_board_log
from edgesmith.report.models import Report, RunReport
from edgesmith_cli.client import Client, UnreachableError

# By a failed job's code: the model misses its budget, or the server failed. Any other is bad input.
_MISSES = ("budget", "unavailable", "unsupported")
_SERVER_FAULTS = ("lost", "disk_full", "internal")


class Remote:
    def __init__(self, client: Client, project: str | None) -> None:
        self.client, self.project = client, project
        self._datasets: dict[tuple[Path, str], str] = {}

    def upload_model(self, model: Path, budget: Budget) -> Any:
        """All that follows stays in the project that takes it, so another project's label is no baseline."""
        first = next(iter(budget.values())).options
        shared = {
            name: value
            for name, value in first.items()
            if name in ImportOptions.model_fields
            and all(e.options.get(name) == value for e in budget.values())
        }
        uploaded = self._upload("/models", model, shared)
        self.project = uploaded["project_id"]
        return uploaded

    def measure(self, model: str, budget: Budget, label: str | None) -> dict[str, Figures]:
        """All builds are queued before the first is awaited, so that several workers can share them."""
        builds = {
            name: self._build(model, entry, label and _label(label, name)) for name, entry in budget.items()
        }
        return {name: self._figures(builds[name], entry) for name, entry in budget.items()}

    def baseline(self, label: str, model_name: str, budget: Budget) -> Baseline:
        """The newest builds that a check gave this label or, failing those, that someone did. Those of a file
        with the model's name come first, since one branch may check several models."""
        builds = {}
        for name, entry in budget.items():
            query = {"target": entry.target, "status": "succeeded", "project_id": self.project, "limit": 1}
            pages = (
                self.client.get("/builds", label=each, model_name=file, **query)
                for file in (model_name, None)
                for each in (_label(label, name), label)
            )
            if found := next((page["items"][0] for page in pages if page["items"]), None):
                builds[name] = self._stored(found["id"])
        return Baseline(builds=builds)

    def _stored(self, build: str) -> Figures:
        runs = self.client.get("/runs", build_id=build, status="succeeded")["items"]
        scored = [run for run in runs if run["summary"]["accuracy"] is not None]
        timed, counted = (
            self.client.get(f"/runs/{each[0]['id']}")["report"] if each else None for each in (runs, scored)
        )
        report = Report.model_validate(self.client.get(f"/builds/{build}")["report"])
        return _with_accuracy(Figures.of(report, timed and RunReport.model_validate(timed)), counted)

    def _build(self, model: str, entry: Entry, label: str | None) -> str:
        body = {"target": entry.target, "options": entry.compile_options, "label": label}
        if entry.calibration:
            body["calibration_id"] = self._dataset(entry.calibration, entry)
        return str(self.client.post(f"/models/{model}/builds", json=body)["id"])

    def _figures(self, build: str, entry: Entry) -> Figures:
        job = self.client.ended(f"/builds/{build}")
        if problem := _miss(job):
            return Figures(target=entry.target, problem=problem)
        report = Report.model_validate(job["report"])
        figures, result = Figures.of(report), None
        if entry.needs_accuracy or (entry.needs_time and not entry.log):
            body = (
                {"dataset_id": self._dataset(entry.data, entry)}
                if entry.needs_accuracy and entry.data
                else {}
            )
            run = self.client.ended(f"/runs/{self.client.post(f'/builds/{build}/runs', json=body)['id']}")
            result = run["report"]
            figures = Figures.of(report, result and RunReport.model_validate(result))
            figures.problem = _miss(run) or " ".join(result["notes"]) or None
        if entry.log:
            figures.timing = Figures.of(report, read_board_log(read_text(entry.log), report)).timing
            self.client.upload(f"/builds/{build}/runs/import", entry.log)
        return _with_accuracy(figures, result)

    def _dataset(self, path: Path, entry: Entry) -> str:
        key = path, entry.data_options.model_dump_json()
        if key not in self._datasets:
            options = entry.data_options.model_dump(exclude_defaults=True)
            self._datasets[key] = self._upload("/datasets", path, options)["id"]
        return self._datasets[key]

    def _upload(self, route: str, path: Path, options: dict[str, Any]) -> Any:
        with tempfile.TemporaryDirectory(prefix="edgesmith-") as folder:
            if path.is_dir():
                path = Path(shutil.make_archive(str(Path(folder, path.absolute().name)), "zip", path))
            return self.client.upload(route, path, options=json.dumps(options), project_id=self.project)


def _label(label: str, build: str) -> str:
    return f"{label}/{build}"


def _with_accuracy(figures: Figures, run: dict[str, Any] | None) -> Figures:
    return (
        figures.model_copy(update={"accuracy": run["accuracy"], "samples": run["labelled"]})
        if run
        else figures
    )


def _miss(job: dict[str, Any]) -> str | None:
    """Why a job that has ended gave no figures. It raises where that is no fact about the model."""
    if job["status"] == "succeeded":
        return None
    code, error = (job["error_details"] or {}).get("code"), str(job["error"])
    if job["status"] == "cancelled":
        raise UnreachableError("The job was cancelled on the server.")
    if code in _SERVER_FAULTS:
        raise UnreachableError(f"The server could not do the job: {error}")
    if code not in _MISSES:
        raise EdgesmithError(error)
    return error

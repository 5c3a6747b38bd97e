"""A trial: runs one sample through a bundle, and through its source model in the interpreter."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import edgesmith
from edgesmith.api import fit_to_bundle, read_for_bundle
from edgesmith.datasets import DataOptions, Samples
from edgesmith.datasets.dataset import Dataset
from edgesmith.datasets.listing import is_picture
from edgesmith.datasets.rates import SPEECH_RATE
from edgesmith.errors import DataError
from edgesmith.metrics import Subject
from edgesmith.passes import CANONICAL, run_passes
from edgesmith.trials import run_trial, sample_kind
from edgesmith_workers.job_folder import JobFolder
from edgesmith_workers.messages import Result


def try_sample(
    folder: JobFolder,
    bundle_file: Path,
    model: Path,
    import_options: dict[str, Any],
    sample_file: Path,
    data_options: dict[str, Any],
) -> Result:
    folder.log_stage("Preparing the sample")
    bundle, options, notes = edgesmith.Bundle.from_zip(bundle_file), DataOptions.parse(data_options), []
    dataset = read_for_bundle(_as_dataset(sample_file), bundle, options)
    if dataset.images is not None and options.resize is None:
        options = options.model_copy(update={"resize": "crop"})
        notes.append("An image of another size is scaled, and cropped to its centre.")
    if dataset.audio is None:
        samples = fit_to_bundle(dataset, bundle, options)
    else:
        samples = _fit_recording(dataset, bundle, options)
    if samples.count > 1:
        notes.append(f"This is the first of the file's {samples.count:,} samples.")
    folder.log_stage(f"Running on {bundle.report.target}, and the source model")
    graph = run_passes(edgesmith.load(model, **import_options).graph, CANONICAL)
    report = run_trial(
        Subject(samples, bundle.report.inputs, bundle.report.outputs), bundle.run, graph, options
    )
    report.notes[:0] = notes
    return Result(report=report.model_dump(mode="json"))


def _fit_recording(dataset: Dataset, bundle: edgesmith.Bundle, options: DataOptions) -> Samples:
    """One recording of any length seldom shows the model's rate, as a data set's do. The notes say what is assumed."""
    options = options.model_copy(update={"pad": True})
    try:
        return fit_to_bundle(dataset, bundle, options)
    except DataError:
        if (
            options.sample_rate
            or bundle.report.inputs[0].sample_rate
            or sample_kind(bundle.report) != "audio"
        ):
            raise
    samples = fit_to_bundle(dataset, bundle, options.model_copy(update={"sample_rate": SPEECH_RATE}))
    note = (
        f"The model states no sample rate, so {SPEECH_RATE:,} Hz is assumed. Give its own, if that differs."
    )
    return replace(samples, notes=(note, *samples.notes))


def _as_dataset(sample: Path) -> Path:
    """An image moves into a folder of its own, which is a data set."""
    with sample.open("rb") as stream:
        if not is_picture(stream):
            return sample
    pictures = sample.parent / "picture"
    moved = sample.replace(sample.parent / "moved")
    pictures.mkdir()
    # The suffix only marks it as an image: the format is detected from the content.
    moved.replace(pictures / f"{sample.stem.lstrip('.') or 'sample'}.png")
    return pictures

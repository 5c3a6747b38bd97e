"""What a build or a run concludes: whether its output can be trusted, what limits it, and what to change."""

from typing import Any, Literal

from pydantic import Field

from edgesmith.report.record import Basis, Record

# A factor between this and its inverse is no change worth stating.
NOTICEABLE = 1.05


class Fidelity(Record):
    """How near a quantised build's output is to the float model's."""

    verdict: Literal["near", "far", "unknown"]
    message: str = Field(description="The figure that decided it, in a sentence or two.")
    basis: Basis = "counted"


def far_warning(fidelity: Fidelity | None) -> str | None:
    return fidelity.message if fidelity and fidelity.verdict == "far" else None


class Gain(Record):
    """Each is this build's figure over the changed build's, so that 2 is half. Null where it is not estimated."""

    time: float | None = None
    ram: float | None = None
    flash: float | None = None
    basis: Basis = "estimated"

    def __str__(self) -> str:
        speed = ("{} times the speed", "{:.0%} more time")
        parts = [_phrase(self.time, *speed)]
        parts += [
            _phrase(factor, f"{{1:.0%}} less {name}", f"{{:.0%}} more {name}")
            for name, factor in (("RAM", self.ram), ("flash", self.flash))
        ]
        return ", ".join(filter(None, parts))


def _phrase(factor: float | None, better: str, worse: str) -> str:
    if factor is None or 1 / NOTICEABLE < factor < NOTICEABLE:
        return ""
    if factor < 1:
        return worse.format(1 / factor - 1)
    return better.format(f"{float(f'{factor:.2g}'):,g}", min(1 - 1 / factor, 0.99))


class Change(Record):
    """One change to a build's options. Its gain holds if it is the only one."""

    title: str
    flags: str = Field(description='How to ask `compile` for it, such as "with --threads 2".')
    control: str = Field(default="", description='The same in the studio\'s form, such as "Threads: 2".')
    options: dict[str, Any] = Field(description="The compile options to put over the build's own.")
    needs_calibration: bool = Field(default=False, description="The new build also needs calibration data.")
    gain: Gain
    expected: str = Field(description="The estimated gain in words, and any condition.")

    @classmethod
    def of(cls, title: str, flags: str, gain: Gain, caveat: str = "", /, **options: Any) -> "Change":
        factors = {name: value and float(f"{value:.3g}") for name, value in gain if name != "basis"}
        gain = gain.model_copy(update=factors)
        expected = ", ".join(filter(None, [str(gain), caveat]))
        return cls(title=title, flags=flags, options=options, gain=gain, expected=expected)


class Advice(Record):
    limit: str = Field(description="What limits it, in a sentence.")
    changes: list[Change] = Field(description="At most two, the most helpful first.")

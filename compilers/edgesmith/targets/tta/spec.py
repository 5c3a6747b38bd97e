"""The tta target as the registry sees it."""

from edgesmith.registry import TargetSpec
from edgesmith.targets.tta.report import TtaActivity, TtaMachine, TtaReport

SPEC = TargetSpec(
    "edgesmith.targets.tta.target:TtaTarget",
    build_section=TtaReport,
    run_section=TtaActivity,
    diagram=TtaMachine,
    sweep="edgesmith.targets.tta.sweep:TtaSweep",
    commands="edgesmith.targets.tta.commands:app",
)

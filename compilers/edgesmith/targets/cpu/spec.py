"""The cpu target as the registry sees it."""

from edgesmith.registry import TargetSpec

SPEC = TargetSpec("edgesmith.targets.cpu.target:CpuTarget")

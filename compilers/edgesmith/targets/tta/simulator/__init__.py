"""The cycle-accurate simulator. c/tta_sim.h is its interface, for runners and for plug-ins."""

from edgesmith.targets.tta.simulator.counters import Counters, Use, read_counters
from edgesmith.targets.tta.simulator.description import describe
from edgesmith.targets.tta.simulator.library import SimulationError, Simulator, sources

__all__ = ["Counters", "SimulationError", "Simulator", "Use", "describe", "read_counters", "sources"]

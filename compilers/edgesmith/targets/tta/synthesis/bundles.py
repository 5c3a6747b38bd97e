"""The Verilog, the area and the synthesis of the core that runs a bundle."""

from edgesmith.report.models import Report
from edgesmith.report.synthesis import FpgaArea, SynthesisReport
from edgesmith.targets.base import Build
from edgesmith.targets.rtl_flow import RtlFlow, SynthesisRequest
from edgesmith.targets.tta.rtl.files import core_files, files_in_folder
from edgesmith.targets.tta.synthesis import flow, sources
from edgesmith.targets.tta.synthesis.area import estimates
from edgesmith.targets.tta.synthesis.parts import PARTS
from edgesmith.targets.tta.synthesis.tools import NEXTPNR, YOSYS, TimeLimit


class TtaRtlFlow(RtlFlow):
    parts = PARTS

    def refusal(self, report: Report) -> str | None:
        return sources.refusal(report)

    def files(self, build: Build) -> dict[str, bytes]:
        if sources.core_of(build).text is None:
            return core_files(sources.described(build.report.hardware), build.report.name)
        return files_in_folder(build)

    def estimates(self, report: Report) -> list[FpgaArea]:
        return list(estimates(sources.described(report.hardware)).values())

    def synthesize(self, build: Build, request: SynthesisRequest) -> SynthesisReport:
        return flow.synthesize(sources.core_of(build), request)

    def prepare_tools(self) -> None:
        for tool in (YOSYS, NEXTPNR):
            tool.prepare(TimeLimit())

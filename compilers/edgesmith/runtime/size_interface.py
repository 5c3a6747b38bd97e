"""What the header of a network with ranges says of them."""

from edgesmith.ir import Graph
from edgesmith.ir.ranges import LAST_ROW_ONLY, Range


class SizeInterface:
    def __init__(self, graph: Graph) -> None:
        self.ranges = [each for each in graph.ranges if each.name != LAST_ROW_ONLY]
        self.switch = next((each.tensor for each in graph.ranges if each.name == LAST_ROW_ONLY), None)
        inputs = {port.tensor for port in graph.inputs}
        # The indices of the ranges whose sizes the caller sets.
        self.given = [at for at, each in enumerate(self.ranges) if each.tensor in inputs]
        self.most_numbers = max([1, len(self.given), *(x.rank for x in inputs)])

    def terms(self, total: Range) -> list[int]:
        names = [each.name for each in self.ranges]
        return [names.index(part) for part in total.parts]

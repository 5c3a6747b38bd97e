"""A minimum cut, by Dinic's algorithm for the maximum flow."""

from collections import deque

SOURCE, SINK = 0, 1
# A residual capacity below this is rounding error: the arc is saturated.
_SATURATED = 1e-9


class FlowNetwork:
    def __init__(self) -> None:
        self._arcs: list[list[int]] = [[], []]  # by vertex; arc `a ^ 1` is the reverse of arc `a`
        self._head: list[int] = []
        self._residual: list[float] = []

    def vertex(self) -> int:
        self._arcs.append([])
        return len(self._arcs) - 1

    def arc(self, tail: int, head: int, capacity: float, back: float = 0.0) -> None:
        self._arcs[tail].append(len(self._head))
        self._arcs[head].append(len(self._head) + 1)
        self._head += [head, tail]
        self._residual += [capacity, back]

    def source_side(self) -> set[int]:
        """The vertices on the source's side of a cut of least capacity; the fewest, if several cuts tie."""
        while (depths := self._depths())[SINK] >= 0:
            self._saturate(depths)
        return {vertex for vertex, depth in enumerate(depths) if depth >= 0}

    def _depths(self) -> list[int]:
        """Breadth-first depths from the source in the residual graph, or -1. The search stops at the sink."""
        depths = [-1] * len(self._arcs)
        depths[SOURCE] = 0
        queue = deque([SOURCE])
        while queue:
            vertex = queue.popleft()
            for arc in self._arcs[vertex]:
                if self._residual[arc] > _SATURATED and depths[head := self._head[arc]] < 0:
                    depths[head] = depths[vertex] + 1
                    if head != SINK:
                        queue.append(head)
        return depths

    def _saturate(self, depths: list[int]) -> None:
        """Finds a blocking flow in the level graph. Unlike in Dinic's, a path may reach the sink from any depth,
        which takes far fewer rounds on graphs as long and thin as neural networks."""
        heads, residual = self._head, self._residual
        tried = [0] * len(depths)
        path: list[int] = []
        vertex = SOURCE
        while True:
            if vertex == SINK:
                flow = min(residual[arc] for arc in path)
                for arc in path:
                    residual[arc] -= flow
                    residual[arc ^ 1] += flow
                del path[next(at for at, arc in enumerate(path) if residual[arc] <= _SATURATED) :]
            elif tried[vertex] < len(self._arcs[vertex]):
                arc = self._arcs[vertex][tried[vertex]]
                if residual[arc] > _SATURATED and (
                    heads[arc] == SINK or depths[heads[arc]] == depths[vertex] + 1
                ):
                    path.append(arc)
                else:
                    tried[vertex] += 1
            elif path:
                tried[heads[path.pop() ^ 1]] += 1
            else:
                return
            vertex = heads[path[-1]] if path else SOURCE

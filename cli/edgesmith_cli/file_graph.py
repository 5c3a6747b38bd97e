"""Prints the graph of a model's own file."""

from edgesmith.console import print_notes, print_table, say
from edgesmith.report.file_graph import FileGraph, FileNode, FileTensor, ModelFile


def print_file_graph(file: ModelFile) -> None:
    say(f"{file.format}: {file.parameters:,} parameters in {file.weights_bytes:,} bytes (counted)")
    for graph in file.graphs:
        say(f'Graph "{graph.name}":')
        print_table(["Operator", "Name", "Weights", "Outputs"], (_row(node, graph) for node in graph.nodes))
        for node in (node for node in graph.nodes if node.refusal):
            say(f'Refused: {node.op} "{node.name}". {node.refusal}')
    print_notes(file.notes)


def _row(node: FileNode, graph: FileGraph) -> list[str]:
    weights = (graph.tensors[at] for at in node.inputs if graph.tensors[at].constant)
    outputs = (graph.tensors[at] for at in node.outputs)
    return [node.op, node.name, " ".join(map(_shape, weights)), " ".join(map(_shape, outputs))]


def _shape(tensor: FileTensor) -> str:
    return "?" if tensor.shape is None else "x".join(map(str, tensor.shape)) or "scalar"

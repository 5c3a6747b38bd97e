"""Variables, and control flow that can be decided when compiling."""

from edgesmith.errors import ModelError, UnsupportedError
from edgesmith.formats import compose
from edgesmith.formats.tflite.call import TfliteCall, handles
from edgesmith.formats.tflite.variables import variable_name
from edgesmith.ir import Tensor


@handles("VAR_HANDLE")
def variable_handle(call: TfliteCall) -> Tensor:
    return call.variables.handle(variable_name(call.operator))


@handles("READ_VARIABLE")
def read_variable(call: TfliteCall) -> Tensor:
    return call.variables.read(call.variables.named_by(call.input(0)), call.output)


@handles("ASSIGN_VARIABLE")
def assign_variable(call: TfliteCall) -> list[Tensor]:
    call.variables.write(call.variables.named_by(call.input(0)), call.input(1))
    return []


@handles("CALL_ONCE")
def call_once(call: TfliteCall) -> list[Tensor]:
    """What its subgraph assigns is the state after a reset."""
    call.variables.initialising = True
    call.run_subgraph(call.option("InitSubgraphIndex"), [])
    call.variables.initialising = False
    return []


@handles("STABLEHLO_COMPOSITE")
def composite(call: TfliteCall) -> list[Tensor]:
    return call.run_subgraph(call.option("DecompositionSubgraphIndex"), call.all_inputs(0))


@handles("IF")
def branch(call: TfliteCall) -> list[Tensor]:
    condition, *arguments = call.all_inputs()
    return call.run_subgraph(
        call.option("ThenSubgraphIndex" if _holds([condition]) else "ElseSubgraphIndex"), arguments
    )


@handles("WHILE")
def loop(call: TfliteCall) -> list[Tensor]:
    values = call.all_inputs()
    for _ in range(compose.MAX_STEPS + 1):
        if not _holds(call.run_subgraph(call.option("CondSubgraphIndex"), values)):
            return values
        values = call.run_subgraph(call.option("BodySubgraphIndex"), values)
    raise UnsupportedError(f"it runs more than {compose.MAX_STEPS} times, which is the most that is unrolled")


def _holds(results: list[Tensor]) -> bool:
    if len(results) != 1 or results[0].size != 1:
        raise ModelError("its condition must be one value")
    if not results[0].is_constant:
        raise UnsupportedError(
            f'its condition ("{results[0].name}") depends on the data, but must be known when compiling'
        )
    return bool(results[0].value.item())

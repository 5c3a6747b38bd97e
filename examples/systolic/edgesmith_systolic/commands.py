"""`edgesmith systolic`."""

import math
from typing import Annotated

import typer

from edgesmith.console import Json, print_json, print_table
from edgesmith_systolic.hardware import PRESETS

app = typer.Typer(help="Size a systolic array.", rich_markup_mode=None)
Count = Annotated[int, typer.Argument(min=1)]


@app.command()
def tiles(inputs: Count, outputs: Count, as_json: Json = False) -> None:
    """Show how many tiles a dense layer takes on each preset."""
    counts = {name: math.prod(array.tile_grid(inputs, outputs)) for name, array in PRESETS.items()}
    if as_json:
        print_json(tiles=counts)
    else:
        print_table(["Preset", "Tiles"], ([name, f"{count:,}"] for name, count in counts.items()), right=1)

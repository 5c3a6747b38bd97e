"""A data set as it was read, before it is fitted to a model."""

from dataclasses import dataclass, field

from edgesmith.datasets.images import Images
from edgesmith.ir import Array


@dataclass(frozen=True)
class Dataset:
    """It holds named arrays, a table or images. Named arrays keep their labels among them until fitted."""

    name: str
    arrays: dict[str, Array] = field(default_factory=dict)
    table: Array | None = None  # float64, a sample a row
    columns: tuple[str, ...] = ()  # the names of the table's columns, if it has a header
    text_columns: dict[str, str] = field(default_factory=dict)  # left out of the table: name and first cell
    label_column: int | None = None  # where the file holds the labels, counting from 1
    images: Images | None = None
    labels: Array | None = None
    classes: tuple[str, ...] = ()

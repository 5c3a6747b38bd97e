"""What each input of a text model takes, by the names of Hugging Face and TensorFlow."""

import re
from collections.abc import Sequence

from edgesmith.ir.tensor import Tensor

# The first match counts.
_ROLES = {
    "attention_mask": re.compile(r"mask"),
    "type_ids": re.compile(r"type_?ids|segment"),
    "positions": re.compile(r"position"),
    "ids": re.compile(r"(input|word|token)_?ids|^ids|tokens"),
}


def token_roles(ports: Sequence[Tensor]) -> list[str | None]:
    def role(port: Tensor) -> str | None:
        found = next((name for name, form in _ROLES.items() if form.search(port.name.lower())), None)
        are_ids = port.dtype.kind in "iu" and port.dtype.itemsize > 2 and port.rank > 0 and not port.quant
        if found == "ids" or len(ports) == 1:
            return "ids" if are_ids else None
        return found

    return list(map(role, ports))

"""A memory's content in the forms that simulators and FPGA tools load."""

import numpy as np


def memory_files(stem: str, content: bytes, word_bytes: int) -> dict[str, bytes]:
    """Raw bytes; a word a line for `$readmemh`; and a Xilinx coefficient file. A word's lowest byte comes first."""
    padded = content.ljust(max(len(content) + -len(content) % word_bytes, word_bytes), b"\0")
    words = np.frombuffer(padded, np.uint8).reshape(-1, word_bytes)[:, ::-1].tobytes()
    listed = words.hex(",", word_bytes).replace(",", ",\n")
    return {
        f"{stem}.bin": content,
        f"{stem}.mem": (words.hex("\n", word_bytes) + "\n").encode(),
        f"{stem}.coe": f"memory_initialization_radix=16;\nmemory_initialization_vector=\n{listed};\n".encode(),
    }

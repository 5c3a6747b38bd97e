"""Products and look-ups on one copy of a matrix, which stays packed on the device and is decoded in registers.

They take packed weights, and a decoder's floats. A product has a form for a step's few rows, which reads each weight
once, and one for a prompt's many, which reuses it over a tile of rows.
"""

"""The configuration records, and the routines that they drive.

Convolution, depthwise and dense layers all run one loop of eight moves, which fits one instruction on eight buses.
Finished sums leave through the requantiser while the next ones accumulate, so it does not pause between pixels.

A field of a record is as wide as its values need, and takes one bit where it equals that of the record before. A
field that never changes becomes a constant in the program.
"""

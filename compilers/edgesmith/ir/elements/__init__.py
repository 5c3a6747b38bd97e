"""What one element of a tensor is, for every index and every size of the ranges at once.

Indices and sizes are symbolic, so a proof costs the same at any bound. Masks and rotary embeddings are recognised
by what they compute, and not by how an exporter has written them.
"""

from edgesmith.ir.elements.facts import Facts, index_below
from edgesmith.ir.elements.tensors import TermBuilder, linear_form, strided
from edgesmith.ir.elements.terms import Applied, Element, Term
from edgesmith.ir.elements.tracer import Tracer

__all__ = [
    "Applied",
    "Element",
    "Facts",
    "Term",
    "TermBuilder",
    "Tracer",
    "index_below",
    "linear_form",
    "strided",
]

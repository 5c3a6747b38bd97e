"""Every family of nodes that NNAPI can take. The first that matches a node decides."""

from edgesmith.targets.nnapi.operators import elementwise, linear, movement, pooling, quantised

FAMILIES = (
    *linear.FAMILIES,
    *pooling.FAMILIES,
    *elementwise.FAMILIES,
    *quantised.FAMILIES,
    *movement.FAMILIES,
)

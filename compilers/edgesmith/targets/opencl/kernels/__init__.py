"""The kernels: tuned families for the hot operators, and the loop IR for all the rest.

product       An implicit matrix product in register tiles or on tensor cores, with weights packed by tile. In small
              late layers, and dense layers at batch 1, the depth is shared between `slices` of a work-group, and
              between `parts` in separate groups that a second kernel adds.
winograd      F(2x2, 3x3), F(4x4, 3x3) or F(2x2, 5x5): two transforms around a product.
window        Each work-item slides over a few pixels of a vector of channels.
panels        Products on packed weights, and a decoder's on floats, in one form for a step and one for a prompt.
attention     One kernel, whose scores stay in registers. A decoder's has a second form, for one query.
pool, reduce  A team of work-items shares each sum.
chain         One work-group, with the tensors between its layers in local memory.
vectors       Vectorised loops within each work-item.
loops         The loop IR, with a work-item for each pass of its parallel loops.
"""

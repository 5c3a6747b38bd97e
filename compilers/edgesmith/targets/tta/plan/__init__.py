"""From a partition's nodes to pages, segments and the transfers that bring them, in this order:

rules, lowering, lanes, residency, tiling, sizing, tasks, transfers.
"""

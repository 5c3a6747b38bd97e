"""Attention: a tile of queries for each work-group, or in a decoder's step one query."""

"""Seeded random graphs on every target, against ONNX Runtime and LiteRT."""

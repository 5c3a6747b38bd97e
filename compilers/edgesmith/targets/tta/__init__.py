"""A transport-triggered neural processor: its description, compiler and simulator."""

"""Machines and unit behaviours for the tests of the TTA tools."""

from pathlib import Path

PLUGINS = {"units.c": Path(__file__).with_name("test_units.c").read_bytes()}

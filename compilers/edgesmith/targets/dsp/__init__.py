"""The dsp target: Hexagon v66 with 128-byte HVX vectors, run under QEMU."""

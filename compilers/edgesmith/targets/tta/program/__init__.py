"""The configuration records, and the routines that they drive."""

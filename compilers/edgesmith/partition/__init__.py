"""Which device runs which nodes. Start at `placement`; the partitioners work on its numeric `problem`."""

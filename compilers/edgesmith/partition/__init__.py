"""Which device runs which nodes. `placement` is the way in; the rules work on a `problem` of plain numbers."""

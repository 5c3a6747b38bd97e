"""An example target: a weight-stationary systolic array that runs float dense layers beside a host."""

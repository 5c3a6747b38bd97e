"""`--quantize auto`: raises the layers at which int8 errs most, for their cost on the target, to int16 or float."""

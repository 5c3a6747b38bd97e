"""The neural function units, and the machine that a description or an ADF makes of them."""

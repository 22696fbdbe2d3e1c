"""The AC power flow of a radial network. Its kernel works per unit, on a base of 1 MVA."""

"""The real gateway in virtual time, under random sites, orders and faults that a seed repeats."""

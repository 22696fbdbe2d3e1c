"""The kernel's functions one at a time, as plain Python on rows that are filled by hand."""

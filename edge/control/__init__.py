"""`step()`: frozen measurements, plans and time in; checked setpoints and verdicts out. No I/O. Private.

Functions marked `@kernel` are plain Python that Numba compiles into one call. They work on the records
of `image`, and neither allocate nor loop without a bound.
"""

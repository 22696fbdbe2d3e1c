class TooLittleHistory(Exception):
    """A sentence that says how much there is, and how much is needed."""

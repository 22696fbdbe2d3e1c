"""Why the plane did not do what it was asked. Each holds a sentence for a person."""


class PlaneError(Exception):
    pass


class Unknown(PlaneError):
    """No such site, proposal, envelope, call or notice."""


class NotAllowed(PlaneError):
    """The rules forbid it, or its time has passed. Nothing was changed."""


class Unavailable(PlaneError):
    """The database cannot be used. The same call may work later."""

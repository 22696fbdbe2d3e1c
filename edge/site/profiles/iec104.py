"""The information objects of an IEC 60870-5-104 station."""

from edge.site.profiles.profile import Profile


class Iec104Profile(Profile):
    schemes = ("iec104",)

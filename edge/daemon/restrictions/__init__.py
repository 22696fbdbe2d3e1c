"""Unsigned restrictions: from a dispatch centre over IEC 104, and from devices' points. Private."""

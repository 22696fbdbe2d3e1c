"""The site file and device profiles, as typed values. Private."""

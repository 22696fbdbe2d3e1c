"""The reports of a run of trials: JUnit XML for a CI server, and one HTML page for people."""

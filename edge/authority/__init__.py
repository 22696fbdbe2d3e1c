"""May this order run? Keys, admission and revocation. No I/O. Private."""

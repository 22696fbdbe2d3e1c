"""Reads a journal as an auditor does: from a store or an export, believing only what is signed. Private."""

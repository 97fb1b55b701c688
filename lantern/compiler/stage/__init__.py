"""Staging: runs rewritten code on staged values for its arguments, and builds the IR as it goes."""

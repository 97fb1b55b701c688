"""Runnable measurements. Each compares Lantern with a peer in the same run."""

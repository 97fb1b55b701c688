"""Runnable training programs."""

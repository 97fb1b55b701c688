"""From the IR to machine code."""

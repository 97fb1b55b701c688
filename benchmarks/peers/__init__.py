"""The workloads restructured for speed in other tools. Conversions, padding and flattening are not timed."""

"""Races transformers and image generators against PyTorch, torch.compile, ONNX Runtime and transformers.

A race is a module with `RIVALS`: by name, a function that prepares that rival's run. A run gives an array, and the
first few of each rival must agree. Lantern comes first. Each function imports its own tool, so that a process loads
no other.
"""

RACES = "gpt", "unet", "attention", "gelu", "minilm", "generation"

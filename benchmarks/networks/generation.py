"""distilgpt2 writes 32 tokens, greedily, after a prompt of 8."""

from __future__ import annotations

from typing import Any

import numpy as np

from benchmarks.networks.rivals import Run, in_lantern, in_torch
from lantern import zoo

NAME, TOKENS = "distilbert/distilgpt2", 32
PROMPT = np.array([[464, 3280, 284, 1204, 11, 262, 6881, 290]])


def ours() -> Run:
    model = zoo.gpt2(pretrained=NAME)
    return lambda: model.generate(PROMPT, max_new_tokens=TOKENS, eos_token_id=None)


def theirs(torch: Any, compiled: Any) -> Run:
    import transformers

    model, prompt = transformers.AutoModelForCausalLM.from_pretrained(NAME), torch.from_numpy(PROMPT)
    model.forward, model.generation_config.eos_token_id = compiled(model.forward), None
    options = {"max_new_tokens": TOKENS, "attention_mask": torch.ones_like(prompt), "pad_token_id": 0}
    return torch.inference_mode()(lambda: model.generate(prompt, **options).numpy())


RIVALS = in_lantern(ours) | in_torch(theirs, "transformers")

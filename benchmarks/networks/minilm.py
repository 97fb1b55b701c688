"""The hidden states of all-MiniLM-L6-v2, imported from ONNX, for 8 rows of 64 tokens."""

from __future__ import annotations

from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import lantern
from benchmarks.networks.rivals import Run, in_lantern, in_torch

IDS = np.random.default_rng(0).integers(1000, 20000, (8, 64))
INPUTS = {"input_ids": IDS, "attention_mask": np.ones_like(IDS), "token_type_ids": np.zeros_like(IDS)}


def exported() -> str:
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def ours() -> Run:
    model = lantern.onnx.load(exported())
    return lambda: model(**INPUTS)


def in_onnx_runtime(threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(exported(), options)
    return lambda: session.run(None, INPUTS)[0]


def theirs(torch: Any, compiled: Any) -> Run:
    import transformers

    model = compiled(transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2"))
    inputs = {name: torch.from_numpy(x) for name, x in INPUTS.items()}
    return torch.inference_mode()(lambda: model(**inputs).last_hidden_state.numpy())


RIVALS = in_lantern(ours) | {"ONNX Runtime": in_onnx_runtime} | in_torch(theirs, "transformers")

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import lantern
from lantern import nn, optim
from tests.oracle import assert_same


class Filter(nn.Module):
    def __init__(self, response):
        super().__init__()
        self.response = response


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.safetensors"


def test_complex_arrays_and_numbers_come_back(path):
    z = np.arange(6).reshape(2, 3) * (1 - 2j)
    arrays = {"z": z, "again": z, "strided": z.T[::-1].astype(np.complex64), "empty": z[:0].copy(), "one": np.array(1j)}
    value = arrays | {"numbers": (2j, np.complex64(3 + 1j), np.complex128(1j), 1.5)}
    lantern.save(path, value)
    loaded = lantern.load(path, like=value)
    assert_same(loaded, value)
    assert loaded["z"] is loaded["again"] and loaded["z"].flags.writeable
    assert_same(lantern.load(path, like={}), value)
    assert_same(lantern.load(path)["strided"], value["strided"])
    assert_same(load_file(path)["z"], np.stack([z.real, z.imag], -1))
    lantern.save(path, z.astype(">c16"))
    assert_same(lantern.load(path, like=z), z)
    for unfit in z.real, z[:1], z.astype(np.complex64):
        with pytest.raises(ValueError, match=r"is complex128 of shape \(2, 3\) in the file"):
            lantern.load(path, like=unfit)


def test_a_complex_model_is_saved_with_its_optimiser(path):
    def run(response):
        model = Filter(response)
        return model, optim.Adam(model, 0.1)

    lantern.save(path, run(np.array([1j, 2])))
    assert_same(lantern.load(path, like=run(np.zeros(2, complex)))[0].response, np.array([1j, 2]))


def test_complex_numbers_of_other_programs(path):
    header = json.dumps({"response": {"dtype": "C64", "shape": [1], "data_offsets": [0, 8]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + np.complex64(1 + 2j).tobytes())
    assert_same(lantern.load(path, like=Filter(np.zeros(1, np.complex64))).response, np.array([1 + 2j], np.complex64))


@pytest.mark.parametrize("tensor", [np.ones(3), np.ones(2, int), np.array(1.0)])
def test_a_complex_node_needs_pairs_of_floats(path, tensor):
    nodes = json.dumps([{"kind": "array", "tensor": "value", "complex": True}])
    save_file({"value": tensor}, path, {"lantern.format": "1", "lantern.nodes": nodes})
    with pytest.raises(ValueError, match="must hold pairs of floats"):
        lantern.load(path)

import re

import numpy as np
import pytest
import torch

import lantern
from lantern import nn, settings
from lantern.nn import attending
from tests.nn.several import check_function, check_several
from tests.nn.twins import assert_close, normal, twins

NAME = "scaled_dot_product_attention"


def heads(leading=(2, 3), queries=29, keys=53, features=7, values=19, dtype=np.float64):
    sizes = (queries, features), (keys, features), (keys, values)
    return tuple(normal(*leading, *size, dtype=dtype, seed=seed) for seed, size in enumerate(sizes))


def weighted(query, key, value, mask, weights, is_causal):
    y = nn.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal)
    return np.sum(y * weights), y


step = lantern.grad(weighted, (0, 1, 2, 3), has_aux=True)


@pytest.mark.filterwarnings("ignore:.*compiled 10 times")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_random_sizes_with_a_learnt_mask(dtype, vector_bytes):
    rng = np.random.default_rng(0)
    for longest in [9, 70, 70, 70, 70, 70, 700, 700]:
        batch, count, length, keys, features, values = rng.integers(2, [4, 4, longest, longest, 40, 80]).tolist()
        inputs = heads((batch, count), length, keys, features, values, dtype)
        mask = normal(*np.where(rng.random(4) < 0.5, 1, [batch, count, length, keys]), dtype=dtype)
        weights, is_causal = normal(batch, count, length, values, dtype=dtype), bool(rng.integers(2))
        given = [torch.tensor(x, requires_grad=True) for x in (*inputs, mask)]
        barred = torch.ones(length, keys).triu(1).bool() & is_causal
        want = torch.nn.functional.scaled_dot_product_attention(
            *given[:3], given[3].expand(batch, count, length, keys).masked_fill(barred, -np.inf)
        )
        want.backward(torch.tensor(weights))
        gradients, got = step(*inputs, mask, weights, is_causal)
        assert_close(got, want)
        for gradient, x in zip(gradients, given, strict=True):
            assert_close(gradient, x.grad)


def test_a_boolean_mask_allows_and_a_query_that_may_see_nothing_gets_zeros():
    allowed = normal(29, 53) > 0
    allowed[3] = False
    check_function(NAME, heads(), attn_mask=allowed, scale=0.3)


@pytest.mark.parametrize("leading", [(), (3,), (2, 1, 3)])
def test_any_number_of_leading_axes(leading):
    check_function(NAME, heads(leading, 5, 6), is_causal=True)


def test_keys_that_heads_share():
    query, key, value = heads((2, 6), 5, 6)
    check_function(NAME, (query, key[:, :2], value[:, ::2]), enable_gqa=True)
    check_function(NAME, (query, key[:1, :1], value[:1]))


def test_no_keys_and_no_queries():
    query, key, value = heads()
    assert not nn.scaled_dot_product_attention(query, key[:, :, :0], value[:, :, :0]).any()
    total = lantern.grad(lambda k: nn.scaled_dot_product_attention(query[:, :, :0], k, value).sum())
    assert not total(key).any()


def test_a_nan_reaches_only_the_queries_that_meet_it():
    query, key, value = heads(dtype=np.float32)
    query[0, 1, 4, 2] = np.nan
    found = np.isnan(nn.scaled_dot_product_attention(query, key, value))
    assert found[0, 1, 4].all() and found.sum() == value.shape[-1]


def energy(query, key, value, scale=0.4, p=0.0):
    return np.sum(np.sin(nn.scaled_dot_product_attention(query, key, value, None, p, True, scale=scale)))


def test_the_formula_in_blocks_gives_other_derivatives_and_the_same_dropout(monkeypatch):
    monkeypatch.setattr(attending, "SCORES_IN_A_BLOCK", 1)
    inputs = (*heads((1, 2), 37, 21, 3, 2), 0.4)
    directions = tuple(normal(*np.shape(x), seed=5) if np.ndim(x) else 0.7 for x in inputs)

    def thinned(*given):
        return energy(*given, p=0.3)

    lantern.manual_seed(1)
    value, gradients = lantern.value_and_grad(thinned, (0, 1, 2, 3))(*inputs)
    lantern.manual_seed(1)
    same, slope = lantern.jvp(thinned, inputs, directions)
    assert same == pytest.approx(value, rel=1e-12) and value != pytest.approx(lantern.diff(energy)(*inputs))
    assert slope == pytest.approx(sum(np.sum(g * d) for g, d in zip(gradients, directions, strict=True)), rel=1e-9)

    first = lantern.grad(energy)
    second = lantern.grad(lambda query: np.sum(first(query, *inputs[1:]) * directions[0]))(inputs[0])
    above, below = (first(inputs[0] + step * directions[0], *inputs[1:]) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(second, (above - below) / 2e-6, atol=1e-7)


def test_no_result_depends_on_the_threads():
    inputs, found = (*heads((2, 3), 200, 200, dtype=np.float32), normal(1, 3, 1, 200, dtype=np.float32)), []
    before = settings.num_threads()
    try:
        for threads in 1, 4:
            lantern.set_num_threads(threads)
            found.append(lantern.tree_leaves(step(*inputs, normal(2, 3, 200, 19, dtype=np.float32), True)))
    finally:
        lantern.set_num_threads(before)
    assert all(map(np.array_equal, *found))


def test_multihead_attention_makes_no_array_of_scores_unless_its_weights_are_used():
    layer, x = nn.MultiheadAttention(8, 2, 0.1), np.ones((77, 8), np.float32)
    code = lantern.source(lantern.grad(lambda layer: layer(x, x, x)[0].sum()), layer, stage="ir")
    assert "attend" in code and not re.search(r"77, ?77]", code)


def test_the_llvm_back_end_follows_strides():
    def joined(x):
        query, key, value = np.split(x.swapaxes(0, 1), 3, -1)
        return energy(query, key[:, ::-1], value)

    x = normal(9, 2, 12)
    np.testing.assert_allclose(lantern.diff(joined, backend="llvm").grad(x), lantern.grad(joined)(x), 1e-12)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"key": normal(2, 3, 53, 8)}, ValueError, "a key of"),
        ({"value": normal(2, 3, 53, 19, dtype=np.float32)}, TypeError, "one dtype"),
        ({"attn_mask": normal(29, 52)}, ValueError, "must broadcast"),
        ({"attn_mask": np.ones((29, 53), int)}, TypeError, "true where attention is allowed"),
        ({"dropout_p": 1.5}, ValueError, "from 0 to 1"),
    ],
)
def test_bad_arguments(change, error, message):
    with pytest.raises(error, match=message):
        nn.scaled_dot_product_attention(**dict(zip(("query", "key", "value"), heads(), strict=True)) | change)


def test_an_encoder_with_padding():
    ours, theirs = twins("TransformerEncoderLayer", 8, 2, 16, 0.0, "gelu", batch_first=True, norm_first=True)
    ours, theirs = nn.TransformerEncoder(ours, 2), torch.nn.TransformerEncoder(theirs, 2, enable_nested_tensor=False)
    check_several(ours, theirs, (normal(3, 5, 8),), {"src_key_padding_mask": np.arange(5) >= np.array([[5], [2], [4]])})


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_a_whole_transformer():
    mask = nn.Transformer.generate_square_subsequent_mask(4, dtype=np.float64)
    assert np.array_equal(mask, torch.nn.Transformer.generate_square_subsequent_mask(4))
    masks = {"tgt_mask": mask, "memory_key_padding_mask": np.arange(5) >= np.array([[5], [2]])}
    check_several(*twins("Transformer", 8, 2, 1, 1, 16, 0.0), (normal(5, 2, 8), normal(4, 2, 8, seed=1)), masks)


def test_the_copies_in_a_stack_draw_their_own_masks():
    stack, x = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, 0.5), 2), np.ones(64, np.float32)
    assert not np.array_equal(stack.layers[0].dropout1(x), stack.layers[1].dropout1(x))

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from scipy import special, stats

import lantern
from lantern import zoo
from lantern.zoo.sampling import Sampling
from tests.nn.twins import assert_close, normal

GPT2 = {"vocab_size": 31, "n_positions": 24, "n_embd": 12, "n_layer": 2, "n_head": 3, "eos_token_id": 30}
ENCODER = {"hidden_size": 12, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 20}
IDS = np.random.default_rng(0).integers(30, size=(3, 7))
LEFT, RIGHT = (
    (np.arange(7) >= np.array([[0], [4], [1]])).astype(int),
    (np.arange(7) < np.array([[7], [2], [5]])).astype(int),
)


def published(folder, model):
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(0.5 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    return model.eval()


@pytest.fixture(scope="module")
def gpts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    theirs = published(folder, transformers.GPT2LMHeadModel(transformers.GPT2Config(**GPT2, bos_token_id=0)))
    return zoo.gpt2(pretrained=folder), theirs


def check_gradients(ours, theirs, want, *inputs):
    weights = normal(*want.shape, dtype=np.float32)
    want.backward(torch.tensor(weights))

    def weighted(model):
        y = model(*inputs)
        return np.sum(y * weights), y

    gradients, got = lantern.grad(weighted, has_aux=True)(ours)
    assert_close(got, want)
    expected = {name: x.grad for name, x in theirs.named_parameters() if x.grad is not None}
    for name in expected.keys() & (found := dict(gradients.named_parameters())).keys():
        assert_close(found[name], expected[name], name)
    return expected.keys() - found.keys()


def test_gpt2_has_the_logits_and_gradients_of_transformers(gpts):
    ours, theirs = gpts
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert not check_gradients(
        ours, theirs, theirs(torch.tensor(IDS), attention_mask=torch.tensor(RIGHT)).logits, IDS, RIGHT
    )


def test_greedy_generation_pads_the_rows_that_have_ended(gpts):
    ours, theirs = gpts
    free = ours.generate(IDS, LEFT, max_new_tokens=12, eos_token_id=30, pad_token_id=1)
    for end in 30, int(free[0, 9]), int(free[1, 7]), free[::-1, 8].tolist():
        options = {"max_new_tokens": 12, "eos_token_id": end, "pad_token_id": 1}
        want = theirs.generate(torch.tensor(IDS), attention_mask=torch.tensor(LEFT), **options)
        assert_close(ours.generate(IDS, LEFT, **options), want)
    with pytest.raises(ValueError, match="padded on the left"):
        ours.generate(IDS, RIGHT, **options)
    with pytest.raises(ValueError, match="24 positions"):
        ours.generate(IDS, LEFT, **options | {"max_new_tokens": 19})


def test_sampling_follows_the_seed_and_the_models_chances(gpts):
    ours, prompts = gpts[0], np.repeat(IDS[:1], 4000, 0)
    options = {"max_new_tokens": 2, "do_sample": True, "temperature": 3.0, "top_k": None}
    lantern.manual_seed(0)
    first, second = ours.generate(prompts, **options), ours.generate(prompts, **options)
    lantern.manual_seed(0)
    assert np.array_equal(ours.generate(prompts, **options), first) and not np.array_equal(first, second)
    chances = special.softmax(gpts[1](torch.tensor(IDS[:1])).logits[0, -1].detach().numpy().astype(float) / 3)
    assert stats.chisquare(np.bincount(first[:, 7], minlength=31), 4000 * chances).pvalue > 1e-3


@pytest.mark.parametrize(("top_k", "top_p"), [(5, 1.0), (0, 0.8), (9, 0.6), (50, 0.0)])
def test_the_tokens_that_are_kept_are_those_of_transformers(top_k, top_p):
    scores = torch.tensor(logits := normal(1, 31))
    scores = transformers.TopPLogitsWarper(top_p)(None, transformers.TopKLogitsWarper(top_k or 31)(None, scores))
    assert_close(_chances(1.0, top_k, top_p, logits[0]), scores[0].softmax(0))


@lantern.diff
def _chances(temperature, top_k, top_p, logits):
    return Sampling(temperature, top_k, top_p, None).chances(logits)


def test_bert_leaves_out_a_stored_head(tmp_path):
    theirs = published(tmp_path, transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=31, **ENCODER))).bert
    ours, kinds = zoo.bert(pretrained=tmp_path), IDS % 2
    want = theirs(*map(torch.tensor, (IDS, RIGHT, kinds))).last_hidden_state
    assert ours.pooler is None and not check_gradients(ours, theirs, want, IDS, RIGHT, kinds)


def test_vit_keeps_or_renews_its_classifier(tmp_path):
    config = transformers.ViTConfig(image_size=8, patch_size=4, num_labels=5, **ENCODER)
    theirs, images = (
        published(tmp_path, transformers.ViTForImageClassification(config)),
        normal(2, 3, 8, 8, dtype=np.float32),
    )
    ours = zoo.vit(pretrained=tmp_path)
    check_gradients(ours, theirs, theirs(torch.tensor(images)).logits, images)
    renewed = zoo.vit(7, pretrained=tmp_path)
    assert renewed.classifier.weight.shape == (7, 12) and np.array_equal(
        renewed.vit.layernorm.bias, ours.vit.layernorm.bias
    )


def test_a_new_model_can_be_saved_and_opened_as_pretrained(tmp_path):
    model = zoo.gpt2(**GPT2)
    assert model.training and np.std(model.transformer.h[0].attn.c_attn.weight) == pytest.approx(0.02, rel=0.2)
    lantern.save(tmp_path / "own.safetensors", model)
    again = zoo.gpt2(pretrained=tmp_path / "own.safetensors", **GPT2)
    assert all(map(np.array_equal, model.parameters(), again.parameters()))


def test_what_would_give_other_results_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert", "position_embedding_type": "relative_key"}))
    with pytest.raises(ValueError, match="position_embedding_type='relative_key'"):
        zoo.bert(pretrained=tmp_path)
    with pytest.raises(ValueError, match="model_type='bert'"):
        zoo.gpt2(pretrained=tmp_path)
    with pytest.raises(TypeError, match="no setting 'layers'"):
        zoo.vit(layers=2)


def from_the_hub(name):
    from huggingface_hub import errors, hf_hub_download

    try:
        return [Path(hf_hub_download(name, file)) for file in ("config.json", "model.safetensors")][0].parent
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError):
        pytest.skip("Hugging Face cannot be reached")


@pytest.mark.optimised("-O1")
def test_the_published_distilgpt2_writes_what_transformers_writes():
    folder, prompt = from_the_hub("distilbert/distilgpt2"), np.array([[464, 3139, 286, 4881, 318]])
    theirs, ours = transformers.GPT2LMHeadModel.from_pretrained(folder), zoo.gpt2(pretrained="distilbert/distilgpt2")
    want = theirs.generate(torch.tensor(prompt), max_new_tokens=8, do_sample=False)
    assert_close(ours.generate(prompt, max_new_tokens=8), want)


@pytest.mark.optimised("-O1")
def test_a_published_bert_has_the_states_of_transformers():
    name, ids = "sentence-transformers/all-MiniLM-L6-v2", 1000 + 37 * IDS
    theirs = transformers.BertModel.from_pretrained(from_the_hub(name))
    want = theirs(torch.tensor(ids), torch.tensor(RIGHT)).last_hidden_state
    assert_close(zoo.bert(pretrained=name)(ids, RIGHT), want)


@pytest.mark.thorough
@pytest.mark.optimised("-O1")
def test_the_published_vit_has_the_logits_of_transformers():
    name, images = "google/vit-base-patch16-224", normal(1, 3, 224, 224, dtype=np.float32)
    theirs = transformers.ViTForImageClassification.from_pretrained(from_the_hub(name))
    assert_close(zoo.vit(pretrained=name)(images), theirs(torch.tensor(images)).logits)

"""The GPT-2 example, on a tiny model with random weights. Nothing is downloaded."""

import json

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import pullback as pb
from examples import finetune_gpt2 as example
from pullback.interpreters.backends import xla
from tests.support import assert_close, draw, generator, peer_jit, quick_options

WORDS = ["one", "two", "three", "four", "five", *map(str, range(40))]
WIDTH = 8
CONFIG = {
    "model_type": "gpt2", "n_layer": 1, "n_head": 2, "n_positions": 12, "bos_token_id": 0,
    "layer_norm_epsilon": 1e-5,
}  # fmt: skip
LAYERS = {
    "attn.c_attn": (WIDTH, 3 * WIDTH), "attn.c_proj": (WIDTH, WIDTH), "ln_1": (WIDTH,),
    "mlp.c_fc": (WIDTH, 4 * WIDTH), "mlp.c_proj": (4 * WIDTH, WIDTH), "ln_2": (WIDTH,),
}  # fmt: skip


@pytest.fixture
def folder(tmp_path):
    shapes = {"wte.weight": (len(WORDS), WIDTH), "wpe.weight": (12, WIDTH), "h.0.attn.bias": (1,)}
    for name, shape in {"ln_f": (WIDTH,), **{f"h.0.{k}": s for k, s in LAYERS.items()}}.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    weights = {f"transformer.{k}": draw(generator(k), s, "float32") / 3 for k, s in shapes.items()}
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    model = {"type": "WordLevel", "vocab": {x: n for n, x in enumerate(WORDS)}, "unk_token": "0"}
    description = {"version": "1.0", "model": model, "pre_tokenizer": {"type": "Whitespace"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(description))
    (tmp_path / "text").write_text("one two three four five " * 9)
    return tmp_path


def run(folder, checkpoint, steps, *more):
    files = [folder / "text", "--model", folder, "--checkpoint", folder / checkpoint]
    sizes = ["--steps", steps, "--length", 8, "--tokens", 4]
    example.main(list(map(str, [*files, *sizes, "--prompt", "two three", *more])))


def test_it_learns_the_text_and_a_resumed_run_ends_as_an_unbroken_one(folder, capsys, monkeypatch):
    # The three runs share one optimiser, and so one compilation, which is not optimised.
    optimizer = pb.interop.from_optax(example.adamw(0.03))
    monkeypatch.setattr(pb.interop, "from_optax", lambda _: optimizer)
    monkeypatch.setattr(xla, "compiler_options", lambda program: quick_options())
    run(folder, "whole", 150)
    assert capsys.readouterr().out == "two three four five one two\n"
    for steps in (70, 150):
        run(folder, "parts", steps)
    assert "after step 70" in capsys.readouterr().out
    np.testing.assert_equal(load_file(folder / "parts"), load_file(folder / "whole"))


def test_its_loss_is_jaxs_in_both_precisions(folder, monkeypatch):
    weights = pb.device_get(example.load_weights(folder))
    tokens = np.arange(18).reshape(2, 9)
    found = [example.loss(weights, tokens, CONFIG, dtype) for dtype in ("float32", "bfloat16")]
    monkeypatch.setattr(example, "pb", jax)
    monkeypatch.setattr(example, "pnp", jax.numpy)
    expected = peer_jit(lambda weights: example.loss(weights, tokens, CONFIG, "float32"))(weights)
    assert_close(found[0], expected)
    assert_close(found[1], expected, tol=0.01)


def test_it_leaves_another_file_alone_and_refuses_a_short_text(folder, capsys):
    with pytest.raises(SystemExit, match="not saved for this model"):
        run(folder, "model.safetensors", 1)
    with pytest.raises(SystemExit):
        run(folder, "unused", 1, "--length", 99)
    assert "only 45 tokens" in capsys.readouterr().err

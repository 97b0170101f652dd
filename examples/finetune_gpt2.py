"""Fine-tune GPT-2 on a text file of your own, and then let it write.

    pip install ".[gpt2]"
    python examples/finetune_gpt2.py notes.txt --steps 200 --prompt "Dear diary,"

The model comes from Hugging Face, by name, or from a folder. The weights and the optimiser's state
are saved as it goes, and running it again resumes from there.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import optax
from huggingface_hub import snapshot_download
from safetensors import safe_open
from safetensors.numpy import save_file
from tokenizers import Tokenizer
from tqdm import trange

import pullback as pb
import pullback.numpy as pnp


def normalised(weights, name, x, config):
    wide = x.astype("float32")
    centred = wide - wide.mean(-1, keepdims=True)
    scale = pb.lax.rsqrt((centred**2).mean(-1, keepdims=True) + config["layer_norm_epsilon"])
    return (centred * scale * weights[f"{name}.weight"] + weights[f"{name}.bias"]).astype(x.dtype)


def dense(weights, name, x):
    return x @ weights[f"{name}.weight"].astype(x.dtype) + weights[f"{name}.bias"].astype(x.dtype)


def features(weights, tokens, config, dtype="float32"):
    """The last layer's output, for tokens of shape (sequence, position)."""
    x = (weights["wte.weight"][tokens] + weights["wpe.weight"][: tokens.shape[1]]).astype(dtype)
    for layer in (f"h.{number}" for number in range(config["n_layer"])):
        joined = dense(
            weights, f"{layer}.attn.c_attn", normalised(weights, f"{layer}.ln_1", x, config)
        )
        heads = [y.reshape(*tokens.shape, config["n_head"], -1) for y in pnp.split(joined, 3, -1)]
        attended = pb.nn.dot_product_attention(*heads, is_causal=True)
        x += dense(weights, f"{layer}.attn.c_proj", attended.reshape(x.shape))
        hidden = dense(
            weights, f"{layer}.mlp.c_fc", normalised(weights, f"{layer}.ln_2", x, config)
        )
        x += dense(weights, f"{layer}.mlp.c_proj", pb.nn.gelu(hidden))
    return normalised(weights, "ln_f", x, config)


def loss(weights, tokens, config, dtype):
    """The cross-entropy of each next token. Whatever `dtype` is, the weights stay in float32."""
    x = features(weights, tokens[:, :-1], config, dtype)
    logits = pnp.einsum("spf,vf->spv", x, weights["wte.weight"].astype(dtype)).astype("float32")
    return -pnp.take_along_axis(pb.nn.log_softmax(logits), tokens[:, 1:, None], -1).mean()


def adamw(rate):
    def is_matrix(weights):
        return {name: w.ndim > 1 for name, w in weights.items()}

    decaying = optax.adamw(rate, weight_decay=0.01, mask=is_matrix)
    return optax.chain(optax.clip_by_global_norm(1.0), decaying)


def training_step(optimizer, config, dtype):
    # Donation lets each step write over the last one's weights and state.
    @partial(pb.jit, donate_argnums=(0, 1))
    def step(weights, state, tokens):
        value, gradients = pb.value_and_grad(loss)(weights, tokens, config, dtype)
        updates, state = optimizer.update(gradients, state, weights)
        return pb.tree.map(pnp.add, weights, updates), state, value

    return step


def sample(weights, prompt, count, config, key, temperature=0.8, choices=40):
    """The prompt's tokens and `count` more, each drawn from the likeliest few."""

    @pb.jit
    def extended(weights, tokens, position):
        last = features(weights, tokens[None], config)[0, position - 1]
        logits, likeliest = pb.lax.top_k(weights["wte.weight"] @ last, choices)
        drawn = pb.random.categorical(pb.random.fold_in(key, position), logits / temperature)
        return tokens.at[position].set(likeliest[drawn])

    tokens = np.array([*prompt, *[0] * count], np.int32)
    for position in range(len(prompt), len(tokens)):
        tokens = extended(weights, tokens, position)
    return tokens.tolist()


def find_model(name):
    files = ["config.json", "tokenizer.json", "model.safetensors"]
    return Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=files))


def load_weights(folder):
    """What is trained. The file may also hold causal masks, and a copy of the embedding."""
    with safe_open(folder / "model.safetensors", "numpy") as file:
        return {
            name.removeprefix("transformer."): pnp.array(file.get_tensor(name), "float32")
            for name in file.keys()  # noqa: SIM118
            if not name.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight"))
        }


def save(path, progress, done):
    pairs = pb.tree.leaves_with_path(pb.device_get(progress))
    unfinished = path.with_name(f"{path.name}.partial")
    save_file({pb.tree_util.keystr(k): x for k, x in pairs}, unfinished, {"steps": str(done)})
    # If it is stopped before this, the last complete file is still there.
    unfinished.replace(path)


def resume(path, like):
    with safe_open(path, "numpy") as file:
        saved = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
        if saved != {pb.tree_util.keystr(k): x.shape for k, x in pb.tree.leaves_with_path(like)}:
            raise SystemExit(f"{path} was not saved for this model. Choose another --checkpoint.")
        progress = pb.tree.map_with_path(
            lambda k, _: pnp.array(file.get_tensor(pb.tree_util.keystr(k))), like
        )
        return progress, int(file.metadata()["steps"])


def batch(tokens, number, size, length):
    """It depends only on the step's number, so a resumed run goes on as an unbroken one would."""
    starts = np.random.default_rng(number).integers(0, len(tokens) - length, size)
    return tokens[starts[:, None] + np.arange(length + 1)]


def train(folder, config, tokens, options):
    optimizer = pb.interop.from_optax(adamw(options.rate))
    if options.checkpoint.exists():
        like = pb.eval_shape(lambda w: (w, optimizer.init(w)), load_weights(folder))
        (weights, state), done = resume(options.checkpoint, like)
        print(f"Resuming from {options.checkpoint}, after step {done}.")
    else:
        weights, done = load_weights(folder), 0
        state = optimizer.init(weights)
    step = training_step(optimizer, config, options.dtype)
    numbers = trange(done, options.steps, initial=done, total=max(done, options.steps), unit="step")
    for number in numbers:
        rows = batch(tokens, number, options.batch, options.length)
        weights, state, value = step(weights, state, rows)
        if not np.isfinite(value):
            raise SystemExit(f"The loss is {value} at step {number + 1}. Try a lower --rate.")
        numbers.set_postfix(loss=f"{value:.3f}")
        if (number + 1) % options.save_every == 0 or number + 1 == options.steps:
            save(options.checkpoint, (weights, state), number + 1)
    return weights


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("text", type=Path, help="a UTF-8 file to learn from")
    add("--model", default="distilbert/distilgpt2", help="a name on Hugging Face, or a folder")
    add("--checkpoint", type=Path, default="finetuned.safetensors", help="where to save and resume")
    add("--steps", type=int, default=100, help="how many in all, counting earlier runs")
    add("--save-every", type=positive, default=50, help="steps between saves")
    add("--batch", type=positive, default=4, help="sequences in a step")
    add("--length", type=positive, default=128, help="tokens in a sequence")
    add("--rate", type=float, default=5e-5, help="the learning rate")
    add("--dtype", choices=["float32", "bfloat16"], default="float32", help="of the arithmetic")
    add("--prompt", default="", help="how the sample begins")
    add("--tokens", type=int, default=40, help="how many tokens to sample")
    options = parser.parse_args(arguments)
    try:
        text = options.text.read_text(encoding="utf-8-sig")
        options.checkpoint.parent.mkdir(parents=True, exist_ok=True)
        folder = find_model(options.model)
        config = json.loads((folder / "config.json").read_text())
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if config.get("model_type") != "gpt2":
        parser.error(f"{options.model} is not a GPT-2 model.")
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
    tokens = np.array(tokenizer.encode(text).ids, np.int32)
    prompt = tokenizer.encode(options.prompt).ids or [config["bos_token_id"]]
    if len(tokens) <= options.length:
        parser.error(f"{options.text} has only {len(tokens)} tokens. Give a lower --length.")
    if max(options.length, len(prompt) + options.tokens) > config["n_positions"]:
        parser.error(f"The model reads at most {config['n_positions']} tokens at once.")

    with pb.config(default_float="float32"):
        weights = train(folder, config, tokens, options)
        print(tokenizer.decode(sample(weights, prompt, options.tokens, config, pb.random.key(0))))


if __name__ == "__main__":
    main()

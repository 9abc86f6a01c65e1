"""PyTorch's side of gpt2.lua: a greedy decoder with a static cache of keys and values.

usage: gpt2.py FOLDER graphs|compiled|tuned LENGTH GIVEN TOKEN...
It continues the first GIVEN of the tokens, checks the others, and prints the seconds of a token.

In each way a whole step is one CUDA graph, and nothing waits for the GPU. "graphs" has PyTorch's
own kernels, "compiled" those of torch.compile, and "tuned" lets that write and tune the products too.
"""

import statistics
import sys

import torch
import torch.nn.functional as F
from safetensors.torch import load_file

FOLDER, WAY, LENGTH, GIVEN, *WANT = sys.argv[1:]
LENGTH, GIVEN, WANT, ROUNDS = int(LENGTH), int(GIVEN), [int(token) - 1 for token in WANT], 3
torch.set_grad_enabled(False)
torch.set_default_device("cuda")

weights = load_file(FOLDER + "/model.safetensors", device="cuda")
embedding, places = weights["wte.weight"], weights["wpe.weight"]
WIDTH = embedding.shape[1]
HEADS = WIDTH // 64


def pair(name):
    """Gives a weight and its bias. A matrix is laid out as torch.nn.Linear has it."""
    return weights[name + ".weight"].t().contiguous(), weights[name + ".bias"]


PARTS = "ln_1 attn.c_attn attn.c_proj ln_2 mlp.c_fc mlp.c_proj".split()
COUNT = sum(name.endswith("ln_1.bias") for name in weights)
layers = [[pair(f"h.{i}.{part}") for part in PARTS] for i in range(COUNT)]
caches = [[torch.zeros(1, HEADS, LENGTH, 64) for _ in "kv"] for _ in layers]
last_norm, slots = pair("ln_f"), torch.arange(LENGTH)
prompt = torch.tensor(WANT[:GIVEN] + [-1] * (LENGTH - GIVEN))
tokens, position = prompt.clone(), torch.zeros(1, dtype=torch.long)


def linear(x, weight, bias):
    # The compiler only writes its own code for a product that has no bias.
    return F.linear(x, weight) + bias if WAY == "tuned" else F.linear(x, weight, bias)


def begin():
    mask = torch.where(slots <= position, 0.0, -torch.inf)
    return embedding[tokens[position]] + places[position], mask


def block(x, mask, keys, values, ln_1, qkv, out, ln_2, up, down):
    q, k, v = linear(F.layer_norm(x, (WIDTH,), *ln_1), *qkv).view(3, 1, HEADS, 1, 64)
    keys[:, :, position], values[:, :, position] = k, v
    # For one query in f32, scaled_dot_product_attention would make a token three times as slow.
    mixed = torch.add(mask, q @ keys.mT, alpha=1 / 8).softmax(-1) @ values
    x = x + linear(mixed.view(1, WIDTH), *out)
    hidden = F.gelu(linear(F.layer_norm(x, (WIDTH,), *ln_2), *up), approximate="tanh")
    return x + linear(hidden, *down)


def end(x):
    best = F.linear(F.layer_norm(x, (WIDTH,), *last_norm), embedding).argmax(-1)
    position.add_(1)
    known = tokens[position]
    tokens[position] = torch.where(known < 0, best, known)


if WAY != "graphs":  # The layers share one compiled block, which saves minutes of compiling.
    options = {"coordinate_descent_tuning": WAY == "tuned"}
    begin, block, end = (torch.compile(f, fullgraph=True, dynamic=False, options=options) for f in (begin, block, end))


def step():
    x, mask = begin()
    for layer, cache in zip(layers, caches):
        x = block(x, mask, *cache, *layer)
    end(x)


graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
torch.cuda.synchronize()
with torch.cuda.stream(stream):
    step()
with torch.cuda.graph(graph, stream=stream):
    step()


def generate():
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    position.zero_()
    tokens.copy_(prompt)
    for at in range(1, LENGTH):
        if at == GIVEN:
            start.record()
        graph.replay()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop) / 1000 / (LENGTH - GIVEN)


seconds = statistics.median(generate() for _ in range(ROUNDS))
print(WAY, seconds)
assert tokens[: len(WANT)].tolist() == WANT, "PyTorch chooses other tokens"

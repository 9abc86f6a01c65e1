"""PyTorch's side of files.lua.

usage: files.py FILE
It prints the seconds of the fastest usual way to get a file's arrays onto the GPU.
"""

import statistics
import sys
import time

import numpy
import torch
from safetensors.torch import load_file

PATH = sys.argv[1]


def directly():
    return load_file(PATH, device="cuda")


def through_the_cpu():
    return {name: tensor.cuda() for name, tensor in load_file(PATH).items()}


def with_numpy():
    with numpy.load(PATH) as file:
        return {name: torch.from_numpy(a).cuda() for name, a in file.items()}


def seconds(way):
    """Times one load. Freeing its result is not timed."""
    start = time.perf_counter()
    arrays = way()
    torch.cuda.synchronize()
    end = time.perf_counter()
    assert arrays
    return end - start


def median(way):
    seconds(way)
    return statistics.median(seconds(way) for _ in range(3))


ways = [with_numpy] if PATH.endswith(".npz") else [directly, through_the_cpu]
print("load", min(map(median, ways)))

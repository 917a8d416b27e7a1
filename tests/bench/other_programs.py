"""One start of a JAX or a CuPy program, for other_starts.py: other_programs.py NAME.

It prints how long its first step took, which includes compiling, and the error of that step's
results against the CPU's in higher precision.
"""

import importlib
import json
import sys
import time
from typing import Any

import numpy as np


def relative_error(found: list[Any], expected: list[Any]) -> float:
    ours, theirs = (
        np.concatenate([np.ravel(x).astype("f8") for x in xs]) for xs in (found, expected)
    )
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def cupy_product() -> tuple[float, float]:
    cupy = importlib.import_module("cupy")
    random = np.random.default_rng(0).standard_normal
    a, b = random((2048, 1024)).astype("f2"), random((1024, 4099)).astype("f2")
    on_gpu = cupy.asarray(a), cupy.asarray(b)
    started = time.perf_counter()
    found = on_gpu[0].dot(on_gpu[1]).get()
    return time.perf_counter() - started, relative_error([found], [a.astype("f8") @ b.astype("f8")])


def cnn(nn: Any, dtype: Any, _attention: str) -> tuple[Any, tuple[int, ...]]:
    layers = []
    for width in (32, 64, 128):
        dense = nn.Conv(width, (3, 3), 2, use_bias=False, dtype=dtype)
        depthwise = nn.Conv(width, (5, 5), feature_group_count=width, use_bias=False, dtype=dtype)
        layers += [dense, nn.gelu, depthwise, nn.gelu]
    return nn.Sequential(layers), (16, 96, 96, 3)


def transformer(nn: Any, dtype: Any, attention: str) -> tuple[Any, tuple[int, ...]]:
    jax = importlib.import_module("jax")
    width, heads = 512, 8

    def dense(features: int, x: Any) -> Any:
        return nn.Dense(features, dtype=dtype)(x)

    def two_blocks(_: Any, x: Any) -> Any:
        for _ in range(2):
            normal = nn.LayerNorm(dtype=dtype)(x)
            q, k, v = (dense(width, normal).reshape(*x.shape[:2], heads, -1) for _ in range(3))
            mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation=attention)
            x = x + dense(width, mixed.reshape(x.shape))
            x = x + dense(width, nn.gelu(dense(4 * width, nn.LayerNorm(dtype=dtype)(x))))
        return x

    module = type("Transformer", (nn.Module,), {"__call__": nn.compact(two_blocks)})
    return module(), (4, 256, width)


def flax_step(make: Any) -> tuple[float, float]:
    """A forward and backward pass in bf16. The weights are made on the CPU."""
    jax, nn = importlib.import_module("jax"), importlib.import_module("flax.linen")
    cpu, gpu = jax.devices("cpu")[0], jax.devices("gpu")[0]
    (narrow, shape), (wide, _) = make(nn, "bfloat16", "cudnn"), make(nn, "float32", "xla")
    x = np.random.default_rng(0).standard_normal(shape, "f4")

    def gradients(model: Any, device: Any) -> list[Any]:
        def loss(weights: Any, x: Any) -> Any:
            return (model.apply(weights, x).astype("float32") ** 2).mean()

        found = jax.jit(jax.grad(loss))(*jax.device_put((weights, x), device))
        return list(jax.tree.leaves(jax.device_get(found)))

    with jax.default_device(cpu):
        weights = jax.block_until_ready(jax.jit(wide.init)(jax.random.key(0), x))
    started = time.perf_counter()
    found = gradients(narrow, gpu)
    return time.perf_counter() - started, relative_error(found, gradients(wide, cpu))


if __name__ == "__main__":
    models = {"cnn": cnn, "transformer": transformer}
    first_s, error = cupy_product() if sys.argv[1] == "cupy" else flax_step(models[sys.argv[1]])
    print(json.dumps({"first_s": first_s, "error": error}))

"""Random numbers: cuRAND's Philox4x32-10, with a stream for each thread."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from _tilescope import ir
from _tilescope.library import error

from .._tracer import statements
from .._tracer.trace import Variable, current, launch, unsupported
from .buffers import alloc_var

__all__ = ["rng_init", "rng_rand", "rng_rand_float"]

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = 10


class _Generator(NamedTuple):
    seed: ir.Expr
    stream: ir.Expr
    position: Variable
    spare_normals: dict[int, Variable]  # by their bits; NaN where there is none


def _word(value: Any) -> ir.Expr:
    return ir.cast("uint32", value)


def _halves(value: ir.Expr) -> list[ir.Expr]:
    return [_word(value), _word(value >> 32)]


def rng_init(seed: Any, seq: Any = None, off: Any = 0, generator: str = "curandStatePhilox4_32_10_t") -> None:
    if "Philox" not in generator:
        raise unsupported(f"the generator {generator} is not supported; Philox is")
    trace, block = current(), launch()
    if seq is None:
        seq = block.block_index[0] * block.block[0] + block.thread_index(0)
    seed, seq = trace.let("seed", ir.cast("uint64", seed)), trace.let("stream", ir.cast("uint64", seq))
    spares = {bits: _named(f"spare_normal{bits}", f"float{bits}", math.nan) for bits in (32, 64)}
    trace.state["rng"] = _Generator(seed, seq, _named("position", "uint64", off), spares)


def _named(name: str, dtype: str, initial: Any) -> Variable:
    return statements.bind(name, alloc_var(dtype, initial))


def _generator() -> _Generator:
    if "rng" not in current().state:
        raise error("type", "T.rng_init must come before the first random number")
    return current().state["rng"]


def rng_rand() -> ir.Expr:
    trace = current()
    seed, stream, position, _ = _generator()
    words = trace.allocate("philox", "uint32", (4,), "local")
    for i, word in enumerate(_halves(position >> 2) + _halves(stream)):
        words[i] = word
    with trace.loop(0, _ROUNDS, kind="unrolled") as step:
        keys = [key + _word(step) * _word(bump) for key, bump in zip(_halves(seed), _KEY_STEPS, strict=True)]
        a, b, c, d = (trace.let("word", words[i]) for i in range(4))
        first, second = map(_word, _MULTIPLIERS)
        words[0], words[1] = ir.apply("mulhi", second, c) ^ b ^ keys[0], second * c
        words[2], words[3] = ir.apply("mulhi", first, a) ^ d ^ keys[1], first * a
    chosen = words[3]
    for i in (2, 1, 0):
        chosen = ir.apply("select", position & 3 == i, words[i], chosen)
    chosen = trace.let("_", chosen + 0)
    position[0] += 1
    return chosen


def _fraction(bits: int) -> ir.Expr:
    """Uniform on (0, 1], with as many random bits as the type can hold."""
    if bits == 32:
        return rng_rand().astype("float32") * 2.0**-32 + 2.0**-33
    joined = rng_rand().astype("uint64") ^ (rng_rand().astype("uint64") << 21)
    return joined.astype("float64") * 2.0**-53 + 2.0**-54


def _normal(bits: int) -> ir.Expr:
    """The Box-Muller transform gives two at a time, and the second waits for the next call."""
    trace, spare = current(), _generator().spare_normals[bits]
    value = _named("normal", f"float{bits}", spare)
    spare[0] = math.nan
    with trace.if_(ir.apply("isnan", value)):
        radius = trace.let("radius", ir.apply("sqrt", -2.0 * ir.apply("log", _fraction(bits))))
        angle = trace.let("angle", 2 * math.pi * _fraction(bits))
        value[0], spare[0] = radius * ir.apply("sin", angle), radius * ir.apply("cos", angle)
    return value.element


def rng_rand_float(bit: int = 32, dist: str = "uniform") -> ir.Expr:
    if bit not in (32, 64) or dist not in ("uniform", "normal"):
        raise error("type", f"random floats are 'uniform' or 'normal' and of 32 or 64 bits, not {dist!r} and of {bit}")
    if dist == "normal":
        return _normal(bit)
    return _fraction(32) if bit == 32 else (rng_rand().astype("float64") + 1) * 2.0**-32  # one word, as in cuRAND

"""Waveforms to mel sums in one Triton kernel. The transform is a matrix product, which tensor cores do."""

from typing import Any

import triton
import triton.language as tl

TILE = 64


def filtered_sums(
    audio: Any,
    counts: Any,
    basis: Any,
    filters: Any,
    framing: tuple[int, int, bool],
    width: int,
    epsilon: float,
    magnitude: bool,
) -> Any:
    """Rows × filters × `width`.

    Args:
        counts: Each row's samples, and how far silence fills it.
        basis: The real and the imaginary part of each sample's share in each bin, in whole tiles.
        filters: Bins × a power of two.
        framing: The hop, the margin, and whether a reflection repeats the edge.
    """
    out = audio.new_empty((len(audio), filters.shape[1], width))
    hop, margin, repeats_edge = framing
    _analyse[triton.cdiv(width, TILE), len(audio)](
        *(audio, counts, basis, filters, out, audio.stride(0), width, hop, margin, epsilon),
        *(basis.shape[1], basis.shape[2], filters.shape[1], int(repeats_edge), magnitude, TILE),
    )
    return out


@triton.jit  # type: ignore[untyped-decorator]
def _analyse(  # type: ignore[no-untyped-def]
    audio, counts, basis, filters, out, row_stride, width, hop, margin, epsilon,  # noqa: ANN001
    span: tl.constexpr, bins: tl.constexpr, mels: tl.constexpr, edge: tl.constexpr, magnitude: tl.constexpr,
    tile: tl.constexpr,
) -> None:  # fmt: skip
    row, steps = tl.program_id(1).to(tl.int64), tl.arange(0, tile)
    frames = tl.program_id(0) * tile + steps
    length, extent = tl.load(counts + 2 * row), tl.load(counts + 2 * row + 1)
    period = tl.maximum(2 * extent - 2 + 2 * edge, 1)
    sums = tl.zeros((tile, mels), tl.float32)
    for first_bin in range(0, bins, tile):
        real, imag = tl.zeros((tile, tile), tl.float32), tl.zeros((tile, tile), tl.float32)
        for first in range(0, span, tile):
            places = frames[:, None] * hop + (first - margin) + steps[None, :]
            places = tl.where(places < 0, -places - edge, places) % period
            places = tl.minimum(places, period - edge - places)
            samples = tl.load(audio + row * row_stride + places, mask=places < length, other=0.0)
            shares = basis + (first + steps[:, None]) * bins + first_bin + steps[None, :]
            real = tl.dot(samples, tl.load(shares), real, input_precision="tf32x3")
            imag = tl.dot(samples, tl.load(shares + span * bins), imag, input_precision="tf32x3")
        power = real * real + imag * imag + epsilon
        weights = tl.load(filters + (first_bin + steps[:, None]) * mels + tl.arange(0, mels)[None, :])
        sums = tl.dot(tl.sqrt(power) if magnitude else power, weights, sums, input_precision="tf32x3")
    tl.store(
        out + (row * mels + tl.arange(0, mels)[None, :]) * width + frames[:, None], sums, mask=frames[:, None] < width
    )

"""Checksums of small blocks of a mapped file, at the speed of the cache.

The hash is NH, from UMAC (RFC 4418). With the block and a fixed random key as 32-bit words, it is the sum of
(block[2i] + key[2i]) · (block[2i+1] + key[2i+1]), where the factors wrap at 2³² and the sum at 2⁶⁴. Damage that knows
nothing of the key goes unnoticed with a chance of at most 2⁻³². It takes four vector instructions for 64 bytes.
"""

import hashlib
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from wavefeed.arrays import Flags, Integers
from wavefeed.dsp.foreign import ints_at, longs_at
from wavefeed.dsp.jit import brief_kernel, kernel, subroutine
from wavefeed.dsp.paging import ask_for_mapped
from wavefeed.dsp.vector import INDEX, INTEGERS, LANES, Value, primitive

BLOCK_BYTES = 4096  # A page, so a check reads nothing from the disk that using the samples would not.

# What a process knows of one file. All but `blocks` and `seed` are addresses.
LEDGER = np.dtype(
    [
        ("content", np.int64),
        ("blocks", np.int64),  # Nothing beyond these is touched, or counts as intact.
        ("sums", np.int64),  # For each block, its hash plus the seed.
        ("seed", np.int64),
        ("passed", np.int64),  # A bit for each block, in 32-bit words.
    ]
)

_KEY = np.frombuffer(hashlib.shake_128(b"wavefeed").digest(BLOCK_BYTES), "<i4")
_PRODUCTS = ir.VectorType(ir.IntType(64), LANES // 2)
_LINE_BYTES = 64


def block_sums(content: Any, seed: int) -> Integers:
    """Those of a mapped file. Its last block counts as filled with zeros, as the page that it lies in is."""
    sums = np.empty(-(-content.size // BLOCK_BYTES), np.int64)
    _fill_sums(content.address, seed, sums)
    return sums


@primitive(INDEX, INDEX, returns=INDEX)
def _hash(builder: Any, address: Value, fetched: Value) -> Value:
    """It fetches the block at `fetched` meanwhile, since the processor does not look beyond a page."""
    if (key := builder.module.globals.get("block_key")) is None:
        vectors = [ir.Constant(INTEGERS, words) for words in _KEY.reshape(-1, LANES).tolist()]
        key = cgutils.global_constant(builder, "block_key", ir.Constant.literal_array(vectors))
    word = cgutils.int32_t
    long = ir.IntType(64)
    block = builder.inttoptr(address, INTEGERS.as_pointer())
    per_line = _LINE_BYTES // (4 * LANES)
    fetch = ir.FunctionType(ir.VoidType(), [ir.FloatType().as_pointer(), word, word, word])
    prefetch = cgutils.get_or_insert_function(builder.module, fetch, "llvm.prefetch.p0")
    total = cgutils.alloca_once_value(builder, ir.Constant(_PRODUCTS, None))
    with cgutils.for_range(builder, long(BLOCK_BYTES // _LINE_BYTES)) as line:
        first = builder.mul(line.index, long(per_line))
        ahead = builder.gep(builder.inttoptr(fetched, INTEGERS.as_pointer()), [first])
        builder.call(prefetch, [builder.bitcast(ahead, fetch.args[0]), word(0), word(2), word(1)])
        for place in (builder.add(first, long(part)) for part in range(per_line)):
            words = builder.load(builder.gep(block, [place]), align=4)
            keyed = builder.add(words, builder.load(builder.gep(key, [long(0), place])))
            pairs = builder.bitcast(keyed, _PRODUCTS)
            low = builder.and_(pairs, ir.Constant(_PRODUCTS, [0xFFFFFFFF] * _PRODUCTS.count))
            high = builder.lshr(pairs, ir.Constant(_PRODUCTS, [32] * _PRODUCTS.count))
            builder.store(builder.add(builder.load(total), builder.mul(low, high)), total)
    name = f"llvm.vector.reduce.add.v{_PRODUCTS.count}i64"
    lane_sum = cgutils.get_or_insert_function(builder.module, ir.FunctionType(long, [_PRODUCTS]), name)
    return builder.call(lane_sum, [builder.load(total)])


@subroutine
def passes(ledger: int, address: int, size_bytes: int) -> bool:
    """Whether these bytes are intact, given the address of their file's LEDGER. A block that has passed is not read."""
    fields = longs_at(ledger)
    content = fields[0]
    blocks = fields[1]
    sums = longs_at(fields[2])
    seed = fields[3]
    passed = ints_at(fields[4])
    block, last = (address - content) // BLOCK_BYTES, (address - content + size_bytes - 1) // BLOCK_BYTES
    if size_bytes == 0 or block < 0 or last >= blocks:
        return size_bytes == 0
    while block <= last:
        if passed[block >> 5] == -1:
            block |= 31
        elif not passed[block >> 5] >> (block & 31) & 1:
            start = content + block * BLOCK_BYTES
            if _hash(start, start + BLOCK_BYTES) + seed != sums[block]:
                return False
            passed[block >> 5] |= 1 << (block & 31)  # If two threads race, a block is merely checked again.
        block += 1
    return True


@kernel
def _fill_sums(content: int, seed: int, sums: Integers) -> None:
    for block in range(len(sums)):
        start = content + block * BLOCK_BYTES
        sums[block] = _hash(start, start + BLOCK_BYTES) + seed


@subroutine
def check_just_read(ledger: int, address: int, size_bytes: int) -> None:
    """Note which of the blocks that end in these bytes pass, while they are in cache. `are_intact` sees to the rest."""
    fields = longs_at(ledger)
    content = fields[0]
    sums = longs_at(fields[2])
    seed = fields[3]
    passed = ints_at(fields[4])
    for block in range((address - content) // BLOCK_BYTES, (address - content + size_bytes) // BLOCK_BYTES):
        start = content + block * BLOCK_BYTES
        if not passed[block >> 5] >> (block & 31) & 1 and _hash(start, start) + seed == sums[block]:
            passed[block >> 5] |= 1 << (block & 31)


@subroutine
def _has_passed(ledger: int, address: int, size_bytes: int) -> bool:
    """For bytes within the ledger's blocks."""
    content = longs_at(ledger)[0]
    passed = ints_at(longs_at(ledger)[4])
    block, last = (address - content) // BLOCK_BYTES, (address - content + size_bytes - 1) // BLOCK_BYTES
    while block <= last and passed[block >> 5] >> (block & 31) & 1:
        block = (block | 31 if passed[block >> 5] == -1 else block) + 1
    return bool(block > last)


@brief_kernel
def attach_ledgers(spans: NDArray[np.void], ledgers: Integers, is_readable: Flags) -> None:
    """Give each span its ledger, unless all of its blocks have passed. It has one channel after the other."""
    for place in range(len(spans)):
        span = spans[place]
        fields = longs_at(ledgers[place])
        channel_bytes, size_bytes = span.channel_step * span.sample_bytes, span.count * span.sample_bytes
        end = span.address + (span.channels - 1) * channel_bytes + size_bytes
        is_readable[place] = size_bytes == 0 or fields[0] <= span.address < end <= fields[0] + fields[1] * BLOCK_BYTES
        span.ledger = 0
        for channel in range(span.channels if size_bytes and is_readable[place] else 0):
            if not _has_passed(ledgers[place], span.address + channel * channel_bytes, size_bytes):
                span.ledger = ledgers[place]


def are_intact(spans: NDArray[np.void]) -> Flags:
    """Check what is left to check of each span."""
    is_intact = np.ones(len(spans), bool)
    if spans["ledger"].any():
        _check_spans(spans, is_intact)
    return is_intact


@subroutine
def ask_for_checked(libc: Value, ledger: int, address: int, size_bytes: int) -> None:
    """These bytes, and their checksums."""
    content, sums = longs_at(ledger)[0], longs_at(ledger)[2]
    ask_for_mapped(libc, address, size_bytes)
    if sums and size_bytes:
        ask_for_mapped(libc, sums + (address - content) // BLOCK_BYTES * 8, size_bytes // BLOCK_BYTES * 8 + 16)


@kernel
def ask_for_spans(functions: NDArray[np.void], spans: NDArray[np.void], ledgers: Integers) -> None:
    """Ask the disk for all of them. A page fault would fetch one place at a time, and much around it."""
    for place, span in enumerate(spans):
        for channel in range(span.channels):
            address = span.address + channel * span.channel_step * span.sample_bytes
            ask_for_checked(functions[0], ledgers[place], address, span.count * span.sample_bytes)


@kernel
def _check_spans(spans: NDArray[np.void], is_intact: Flags) -> None:
    for place in range(len(spans)):
        span = spans[place]
        for channel in range(span.channels if span.ledger else 0):
            address = span.address + channel * span.channel_step * span.sample_bytes
            is_intact[place] &= passes(span.ledger, address, span.count * span.sample_bytes)
        if is_intact[place]:
            span.ledger = 0

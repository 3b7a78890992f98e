"""The compiled convolution. Images are (N, H, W, C), and filters (9, C, K).

Each 4 × 4 cell of an image makes one tile. A few tiles at a time go through every step, so that they stay in the cache.
"""

import math
from collections.abc import Callable

import numba
import numpy as np
import torch
from numpy import float32, ndarray

from helpers.common.compiling import compiler
from helpers.models.winograd.product import LANES, ROWS, WIDE, product, wide_product
from helpers.models.winograd.transforms import transform

BLOCK = 12 * ROWS  # tiles at a time. Each block reads all the filters again
POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)  # with these, it rounds about three times as much as the direct sum

# They allocate nothing, so they can do without reference counts, each of which would stall the processor.
compiled = compiler(_nrt=False)
inlined = numba.njit(inline="always")


def _evaluation(terms: int) -> ndarray:
    """Takes a polynomial's coefficients to its values at the points and at ∞."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


A = _evaluation(4).astype(float32)
BT = np.linalg.inv(_evaluation(6)).round(12).T.astype(float32)
G_TWICE = np.kron(_evaluation(3), _evaluation(3)).astype(float32)


def _over_cells(move: Callable[..., None]) -> Callable[..., None]:
    @inlined
    def over_cells(images: ndarray, first: int, count: int, tiles: ndarray) -> None:
        across = (images.shape[2] + 3) // 4
        for tile in range(count):
            image, cell = divmod(first + tile, across * ((images.shape[1] + 3) // 4))
            for channel in range(0, images.shape[3], LANES):
                move(images, (image, 4 * (cell // across), 4 * (cell % across), channel), tiles, (tile, channel))

    return over_cells


_read_inputs = _over_cells(transform(BT, into_tiles=True))
_read_outputs = _over_cells(transform(A, into_tiles=True))
_write_outputs = _over_cells(transform(A.T, into_tiles=False))


@inlined
def _multiply(rows: int, terms: int, left: ndarray, right: ndarray, result: ndarray, adding: bool) -> None:
    """result[:rows] = left[:rows, :terms] @ right[:terms], with `rows` rounded up to a multiple of `ROWS`."""
    columns = right.shape[1]
    for row in range(0, rows, ROWS):
        a = left[row:]
        c = result[row:]
        for column in range(0, columns - columns % WIDE, WIDE):
            wide_product(terms, a, right, c, column, adding)
        for column in range(columns - columns % WIDE, columns, LANES):
            product(terms, a, right, c, column, adding)


@inlined
def _tile_count(images: ndarray) -> int:
    return len(images) * ((images.shape[1] + 3) // 4) * ((images.shape[2] + 3) // 4)


@compiled
def _convolve(
    images: ndarray, filters: ndarray, result: ndarray, right: ndarray, before: ndarray, after: ndarray
) -> None:
    _multiply(36, 9, G_TWICE, filters.reshape(9, -1), right.reshape(36, -1), False)
    for first in range(0, _tile_count(images), BLOCK):
        count = min(BLOCK, _tile_count(images) - first)
        _read_inputs(images, first, count, before)
        before[:, :, count : count + -count % ROWS] = 0  # these rows are read too, and stray subnormals would be slow
        for part in np.ndindex(6, 6):
            _multiply(count, images.shape[3], before[part], right[part], after[part], False)
        _write_outputs(result, first, count, after)


@compiled
def _add_filter_gradient(images: ndarray, gradient: ndarray, total: ndarray, before: ndarray, after: ndarray) -> None:
    for first in range(0, _tile_count(images), BLOCK):
        count = min(BLOCK, _tile_count(images) - first)
        _read_inputs(images, first, count, before)
        _read_outputs(gradient, first, count, after)
        for part in np.ndindex(6, 6):
            _multiply(gradient.shape[3], count, after[part].T, before[part], total[part], True)


def _matrices(rows: int, columns: int) -> ndarray:
    """6 × 6 of them, which torch aligns to the cache's lines. Spare rows take what `_multiply` rounds up, and keep the
    matrices from competing for the same lines."""
    return torch.empty(6, 6, ROWS * math.ceil(rows / ROWS) + 1, columns, dtype=torch.float32, device="cpu").numpy()


def convolve(images: ndarray, filters: ndarray, result: ndarray) -> None:
    _, inputs, outputs = filters.shape
    _convolve(images, filters, result, _matrices(inputs, outputs), _matrices(BLOCK, inputs), _matrices(BLOCK, outputs))


def filter_gradient(images: ndarray, gradient: ndarray) -> ndarray:
    """The gradient in the transformed filters, shaped (36, K, C), given that in the result."""
    inputs = images.shape[3]
    outputs = gradient.shape[3]
    total = _matrices(outputs, inputs)
    total.fill(0)
    _add_filter_gradient(images, gradient, total, _matrices(BLOCK, inputs), _matrices(BLOCK, outputs))
    return total.reshape(36, -1, inputs)[:, :outputs]

"""Image and signal processing."""

import numpy as np

from ..case import Array
from ..draw import Draw
from ..libraries import ArrayLibrary
from .program import prange, program

SECTIONS = 4


def photograph_inputs(draw: Draw, height: int, width: int) -> tuple[Array, ...]:
    return (draw.below(256, height, width, dtype=np.uint8),)


def blur_sobel(library: ArrayLibrary, image: Array) -> Array:
    """A separable five-tap binomial blur, then the strength of the edges, from bytes to bytes."""
    x = library.cast(image, "int32")
    x = x[:-4] + 4 * x[1:-3] + 6 * x[2:-2] + 4 * x[3:-1] + x[4:]
    x = (x[:, :-4] + 4 * x[:, 1:-3] + 6 * x[:, 2:-2] + 4 * x[:, 3:-1] + x[:, 4:]) >> 8
    smooth, change = x[:-2] + 2 * x[1:-1] + x[2:], x[2:] - x[:-2]
    across = smooth[:, 2:] - smooth[:, :-2]
    down = change[:, :-2] + 2 * change[:, 1:-1] + change[:, 2:]
    return library.cast(library.xp.clip(abs(across) + abs(down), 0, 255), "uint8")


def blur_sobel_loops(image: Array) -> Array:
    height, width = image.shape
    blurred = np.empty((height - 4, width - 4), np.uint8)
    for i in prange(height - 4):
        x, rows = np.empty(width, np.uint16), image[i : i + 5]
        for j in range(width):
            x[j] = rows[0, j] + 4 * (rows[1, j] + rows[3, j]) + 6 * rows[2, j] + rows[4, j]
        for j in range(width - 4):
            blurred[i, j] = (
                np.uint16(x[j] + 4 * (x[j + 1] + x[j + 3]) + 6 * x[j + 2] + x[j + 4]) >> 8
            )
    edges = np.empty((height - 6, width - 6), np.uint8)
    for i in prange(height - 6):
        top, middle, bottom = blurred[i], blurred[i + 1], blurred[i + 2]
        for j in range(width - 6):
            falling = np.int16(bottom[j + 2]) - np.int16(top[j])
            rising = np.int16(top[j + 2]) - np.int16(bottom[j])
            across = np.int16(
                falling + rising + 2 * (np.int16(middle[j + 2]) - np.int16(middle[j]))
            )
            down = np.int16(falling - rising + 2 * (np.int16(bottom[j + 1]) - np.int16(top[j + 1])))
            edges[i, j] = min(np.int16(abs(across) + abs(down)), np.int16(255))
    return edges


def fir_inputs(draw: Draw, channels: int, samples: int, taps: int) -> tuple[Array, ...]:
    return draw.normal(channels, samples), draw.normal(taps)


def fir_filter(library: ArrayLibrary, signals: Array, taps: Array) -> Array:
    return library.conv(signals[:, None], taps[None, None], stride=1, padding=0)[:, 0]


def fir_loops(signals: Array, taps: Array) -> Array:
    length = signals.shape[1] - len(taps) + 1
    filtered = np.empty((len(signals), length), np.float32)
    for channel in prange(len(signals)):
        # A block stays in the first cache while each tap is added to it.
        for start in range(0, length, 2048):
            block = filtered[channel, start : start + 2048]
            block[:] = 0
            for k in range(len(taps)):
                tap, shifted = taps[k], signals[channel, start + k :]
                for t in range(len(block)):
                    block[t] += tap * shifted[t]
    return filtered


def biquad_inputs(draw: Draw, samples: int, bands: int) -> tuple[Array, ...]:
    radius, angle = draw.between(0.5, 0.9, SECTIONS, bands), draw.between(0.3, 2.8, SECTIONS, bands)
    poles = [-2 * radius * np.cos(angle), radius**2]
    return draw.normal(samples), np.stack([*draw.normal(3, SECTIONS, bands, scale=0.5), *poles], 1)


def biquad_bank(library: ArrayLibrary, signal: Array, coefficients: Array) -> Array:
    """One signal through a cascade of second-order sections for each band."""

    def step(delays: Array, x: Array) -> Array:
        updated = []
        for (b0, b1, b2, a1, a2), (first, second) in zip(coefficients, delays, strict=True):
            y = b0 * x + first
            updated.append((b1 * x - a1 * y + second, b2 * x - a2 * y))
            x = y
        return updated, x

    rest = library.xp.zeros_like(coefficients[0, 0])
    return library.scan(step, [(rest, rest)] * SECTIONS, signal)[1]


def biquad_loops(signal: Array, coefficients: Array) -> Array:
    bands = coefficients.shape[2]
    filtered = np.empty((len(signal), bands), np.float32)
    delays = np.zeros((SECTIONS, 2, bands), np.float32)
    for t in range(len(signal)):
        row = filtered[t]
        row[:] = signal[t]
        for section in range(SECTIONS):
            c, first, second = coefficients[section], delays[section, 0], delays[section, 1]
            for band in range(bands):
                x = row[band]
                y = c[0, band] * x + first[band]
                first[band] = c[1, band] * x - c[3, band] * y + second[band]
                second[band] = c[2, band] * x - c[4, band] * y
                row[band] = y
    return filtered


def warp_inputs(draw: Draw, side: int) -> tuple[Array, ...]:
    """An image, and for each pixel the place to sample, which is inside it: a swirl."""
    y, x = np.meshgrid(*[np.linspace(-0.7, 0.7, side, dtype=np.float32)] * 2, indexing="ij")
    turned = (x + 1j * y) * np.exp(1j * (x * x + y * y))
    return draw.between(0, 1, side, side), np.stack([turned.real, turned.imag], -1)


def bilinear_warp(library: ArrayLibrary, image: Array, grid: Array) -> Array:
    places = (grid + 1) * ((len(image) - 1) / 2)
    corners = library.xp.floor(places)
    across, down = places[..., 0] - corners[..., 0], places[..., 1] - corners[..., 1]
    j, i = library.cast(corners[..., 0], "int32"), library.cast(corners[..., 1], "int32")
    top = (1 - across) * image[i, j] + across * image[i, j + 1]
    bottom = (1 - across) * image[i + 1, j] + across * image[i + 1, j + 1]
    return (1 - down) * top + down * bottom


def warp_torch(library: ArrayLibrary, image: Array, grid: Array) -> Array:
    # PyTorch shares only the batch among its threads, so each row of the grid is a batch element.
    images = image.expand(len(grid), 1, *image.shape)
    return library.xp.nn.functional.grid_sample(images, grid[:, None], align_corners=True)[:, 0, 0]


def warp_loops(image: Array, grid: Array) -> Array:
    warped, half = np.empty_like(image), np.float32((len(image) - 1) / 2)
    for row in prange(len(image)):
        for column in range(len(image)):
            x, y = grid[row, column, 0] * half + half, grid[row, column, 1] * half + half
            j, i = np.uint32(x), np.uint32(y)
            across, down = x - np.float32(j), y - np.float32(i)
            top = image[i, j] + across * (image[i, j + 1] - image[i, j])
            bottom = image[i + 1, j] + across * (image[i + 1, j + 1] - image[i + 1, j])
            warped[row, column] = top + down * (bottom - top)
    return warped


CASES = [
    *program(
        blur_sobel,
        photograph_inputs,
        small=(48, 64),
        large=(4000, 6000),
        peers=("torch.compile",),
        numba=blur_sobel_loops,
    ),
    *program(
        fir_filter,
        fir_inputs,
        small=(2, 512, 16),
        large=(8, 480_000, 63),
        peers=("torch",),
        numba=fir_loops,
    ),
    *program(biquad_bank, biquad_inputs, small=(128, 8), large=(48_000, 128), numba=biquad_loops),
    *program(
        bilinear_warp,
        warp_inputs,
        small=(32,),
        large=(2400,),
        peers=("torch",),
        tolerance=1e-3,
        torch=warp_torch,
        numba=warp_loops,
    ),
]

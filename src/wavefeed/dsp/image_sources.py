"""The responses of rectangular rooms, whose walls all take the same share of the energy.

A reflection sounds as if it came from the source's mirror image behind the wall, so a response is the sum of a lattice
of images (Allen and Berkley, 1979). They grow with the cube of time, to millions. So only the early ones are placed
exactly. After that, each sample gets one arrival from a random direction, with the energy of all the images that it
stands for. That keeps both the room's decay and the likeness between its microphones.
"""

import math

import numpy as np

from wavefeed.arrays import Floats, Integers, Reals
from wavefeed.dsp.jit import subroutine
from wavefeed.dsp.levels import amplify, energy
from wavefeed.dsp.random import uniform_at
from wavefeed.dsp.row_kernels import row_kernel, this_row

SOUND_METRES_PER_SECOND = 343.0

_EARLY_METRES = 0.08 * SOUND_METRES_PER_SECOND  # Beyond the direct path.
_LEAST_METRES = 0.05  # A source that is nearer is no louder.
_HIGHPASS_HZ = 10  # All images are positive, which piles up an offset that no real room has.
_TAPS, _PHASES, _DIRECTION_COUNT = 32, 128, 4096

_TAP_PLACES = np.arange(1 - _TAPS // 2, 1 + _TAPS // 2) - np.arange(_PHASES + 1)[:, None] / _PHASES
_DELAYS = (np.sinc(_TAP_PLACES) * np.cos(np.pi * _TAP_PLACES / _TAPS) ** 2).astype(np.float32)


def _even_directions() -> Reals:
    """A spiral over the sphere, in turns of the golden angle."""
    numbers = np.arange(_DIRECTION_COUNT)
    heights = (2 * numbers + 1) / _DIRECTION_COUNT - 1
    angles = numbers * np.pi * (3 - 5**0.5)
    radii = np.sqrt(1 - heights**2)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles), heights], axis=1)


_DIRECTIONS = _even_directions()


def decay_seconds(sizes: Reals, absorptions: Reals) -> Reals:
    """Eyring's time to fall by 60 dB. Sound that runs along the longest side lasts somewhat longer."""
    walls_per_metre = (1 / sizes).sum(axis=1) / 2
    nepers_per_wall = -np.log(np.maximum(1 - absorptions, 1e-12))
    return np.asarray(6 * math.log(10) / (SOUND_METRES_PER_SECOND * walls_per_metre * nepers_per_wall))


@subroutine
def _image(number: int, side: float, place: float) -> float:
    """Along one axis. Its sound has met the walls abs(number) times."""
    return number * side + (side - place if number & 1 else place)


@subroutine
def _distance(x: float, y: float, z: float, microphone: Reals) -> float:
    return math.sqrt((x - microphone[0]) ** 2 + (y - microphone[1]) ** 2 + (z - microphone[2]) ** 2)


@subroutine
def _add_early(
    lines: Floats, length: int, size: Reals, source: Reals, microphones: Reals, loss: float, reach: float, step: float
) -> None:
    """`loss` is that of the amplitude at a wall, in nepers, and `step` the metres of a sample."""
    most_x, most_y, most_z = int(reach / size[0]) + 1, int(reach / size[1]) + 1, int(reach / size[2]) + 1
    for across in range(-most_x, most_x + 1):
        for along in range(-most_y, most_y + 1):
            for up in range(-most_z, most_z + 1):
                x = _image(across, size[0], source[0])
                y = _image(along, size[1], source[1])
                z = _image(up, size[2], source[2])
                if _distance(x, y, z, microphones[0]) >= reach:
                    continue
                gain = math.exp(-loss * (abs(across) + abs(along) + abs(up)))
                for channel in range(len(lines)):
                    metres = _distance(x, y, z, microphones[channel])
                    whole = int(metres / step)
                    taps = _DELAYS[round((metres / step - whole) * _PHASES)]
                    first = whole + 1 - _TAPS // 2
                    amplitude = np.float32(gain / max(metres, _LEAST_METRES))
                    for tap in range(max(0, -first), min(_TAPS, length - first)):
                        lines[channel, first + tap] += amplitude * taps[tap]


@subroutine
def _add_late(
    lines: Floats, length: int, size: Reals, microphones: Reals, loss: float, reach: float, step: float, key: int
) -> None:
    """A shell one sample thick holds 4πr²·step / volume images, each with the energy 1/r²."""
    level = math.sqrt(4 * math.pi * step / (size[0] * size[1] * size[2]))
    for sample in range(int(reach / step), length):
        choice = uniform_at(key, sample) * 2 * _DIRECTION_COUNT
        x, y, z = _DIRECTIONS[int(choice) >> 1]
        walls = sample * step * (abs(x) / size[0] + abs(y) / size[1] + abs(z) / size[2])
        amplitude = level * math.exp(-loss * walls) * (1 - 2 * (int(choice) & 1))
        for channel, (own_x, own_y, own_z) in enumerate(microphones):
            lead = x * (own_x - microphones[0, 0]) + y * (own_y - microphones[0, 1]) + z * (own_z - microphones[0, 2])
            place = math.floor(sample - lead / step + choice % 1)
            if 0 <= place < length:
                lines[channel, place] += amplitude


@row_kernel
def simulate(
    turn: int,
    out: Floats,
    lengths: Integers,
    sizes: Reals,
    absorptions: Reals,
    sources: Reals,
    microphones: Reals,
    keys: Integers,
    rate: float,
) -> None:
    """Each row's response at each of its microphones. That of the first has the energy 1."""
    row, lines, length = this_row(turn, out, lengths)
    size = sizes[row]
    source = sources[row]
    places = microphones[row]
    step = SOUND_METRES_PER_SECOND / rate
    loss = -0.5 * math.log(max(1 - absorptions[row], 1e-12))
    reach = _distance(source[0], source[1], source[2], places[0]) + _EARLY_METRES
    lines[:, :length] = 0
    _add_early(lines, length, size, source, places, loss, reach, step)
    _add_late(lines, length, size, places, loss, reach, step, keys[row])
    rise = np.float32(1 - math.exp(-2 * math.pi * _HIGHPASS_HZ / rate))
    for line in lines:
        offset = np.float32(0)
        for index in range(length):
            line[index] -= offset
            offset += rise * line[index]
    amplify(lines, length, 1 / math.sqrt(max(energy(lines[:1], length), 1e-30)), math.inf)

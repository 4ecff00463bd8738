"""Random numbers for the simulators, whose time goes mostly into drawing them."""

import numpy as np
from numpy.typing import NDArray


def generator(seed: int | None) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(seed))


def uniform_integers(random: np.random.Generator, size: int) -> NDArray[np.uint32]:
    """Uniform below 2³², two from each raw draw. A coin made from one is within 2⁻³² of true."""
    return random.bit_generator.random_raw((size + 1) // 2).view(np.uint32)[:size]

"""Stable digests, which name shards and trials and derive seeds."""

import hashlib
import json

import numpy as np


def digest(*parts: object) -> str:
    """Sixteen hex digits that depend on the parts alone: JSON values, bytes or numeric arrays."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            data = f"{part.dtype.str}{part.shape}".encode() + part.tobytes()
        else:
            data = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
        state.update(len(data).to_bytes(8))
        state.update(data)
    return state.hexdigest()[:16]


def derive_seed(*parts: object) -> int:
    """A 32-bit seed for one purpose, unrelated to the seed of any other."""
    return int(digest(*parts)[:8], 16)

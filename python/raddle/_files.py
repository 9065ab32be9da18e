"""Saving and loading. The suffix chooses the format: `.npy`, `.npz` or `.safetensors`."""

import errno
import os
from typing import Any, cast

from . import _core, tree
from ._creation import asarray
from ._shards import shard, sharding

__all__ = [
    "load", "save",
]  # fmt: skip

_SUFFIXES = (".npy", ".npz", ".safetensors")


def _format(path: str | os.PathLike[str], suffixes: tuple[str, ...]) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in suffixes:
        raise ValueError(f"{os.fspath(path)!r} does not end in one of {', '.join(suffixes)}")
    return suffix


def save(path: str | os.PathLike[str], arrays: Any, /) -> None:
    """Writes one array to `.npy`, or a tree's under their paths. The file is replaced atomically."""
    if (suffix := _format(path, _SUFFIXES)) == ".npy":
        return _core.save_npy(path, arrays)
    leaves = tree.named_leaves(arrays)
    named = dict(leaves)
    if len(named) < len(leaves):
        raise ValueError("save: two leaves of the tree have the same path")
    return (_core.save_npz if suffix == ".npz" else _core.save_safetensors)(path, named)


def load(path: str | os.PathLike[str], /, like: Any = None) -> Any:
    """Reads an array from `.npy`, or a dict of them by path.

    A `.json` file is the index of a checkpoint whose shards are safetensors files.
    Given a tree `like` the one that was saved, it gives that tree, checking each shape and type.
    """
    suffix = _format(path, (*_SUFFIXES, ".json"))
    if not os.path.exists(path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    if suffix == ".npy":
        found = _core.load_npy(path)
        return found if like is None else _restore(path, found, asarray(like))
    read = _core.load_npz if suffix == ".npz" else _core.load_safetensors
    if like is None:
        return dict(read(path, None))
    wanted = tree.named_leaves(like)
    named = dict(read(path, dict(wanted)))
    return tree.structure(like).unflatten(named[name] for name, _ in wanted)


def _restore(path: str | os.PathLike[str], found: _core.Array, like: _core.Array) -> _core.Array:
    kinds = [f"{array.dtype}{list(array.shape)}" for array in (found, like)]
    if kinds[0] != kinds[1]:
        raise OSError(f"load: `{os.fspath(path)}`: the array is {kinds[0]}, not {kinds[1]}")
    if (place := sharding(like)) is not None:
        return cast(_core.Array, shard(found, place.mesh, place.axis, lengths=place.lengths))
    return asarray(found, device=like.device)

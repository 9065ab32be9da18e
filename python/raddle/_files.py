"""Saving and loading. The suffix chooses the format: `.npy`, `.npz` or `.safetensors`."""

import errno
import os
from typing import Any

from . import _core, tree

__all__ = [
    "load", "save",
]  # fmt: skip


def _format(path: str | os.PathLike[str]) -> str:
    suffix = os.path.splitext(path)[1]
    if suffix not in (".npy", ".npz", ".safetensors"):
        raise ValueError(f"{os.fspath(path)!r} does not end in .npy, .npz or .safetensors")
    return suffix


def save(path: str | os.PathLike[str], arrays: Any, /) -> None:
    """Writes one array to `.npy`, or a tree's under their paths. The file is replaced atomically."""
    if (suffix := _format(path)) == ".npy":
        return _core.save_npy(path, arrays)
    leaves = tree.named_leaves(arrays)
    named = dict(leaves)
    if len(named) < len(leaves):
        raise ValueError("save: two leaves of the tree have the same path")
    return (_core.save_npz if suffix == ".npz" else _core.save_safetensors)(path, named)


def load(path: str | os.PathLike[str], /, like: Any = None) -> Any:
    """Reads an array from `.npy`, or a dict of them by path.

    Given a tree `like` the one that was saved, it gives that tree, checking each shape and type.
    """
    suffix = _format(path)
    if not os.path.exists(path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    if suffix == ".npy":
        return _core.load_npy(path)
    read = _core.load_npz if suffix == ".npz" else _core.load_safetensors
    if like is None:
        return dict(read(path, None))
    wanted = tree.named_leaves(like)
    found = dict(read(path, dict(wanted)))
    return tree.structure(like).unflatten(found[name] for name, _ in wanted)

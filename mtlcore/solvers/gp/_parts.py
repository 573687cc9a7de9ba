"""A model is a tree of dataclasses, whose leaves are arrays and hyperparameters."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

T = TypeVar("T")


@dataclass(eq=False)
class Part:
    """The names of a subclass and of its fields are in the model file, so they never change."""

    kinds: ClassVar[dict[str, type["Part"]]] = {}

    def __init_subclass__(cls) -> None:
        Part.kinds[cls.__name__] = cls


@dataclass(eq=False)
class Hyperparameter(Part):
    """Each entry has Student's t as its prior, with this centre, scale and degrees of ``freedom``.

    By default the tails are heavy, so that labels can overrule it.
    """

    value: Tensor
    centre: float = 0.0
    scale: float = 1.0
    freedom: float = 4.0


# Values for some hyperparameters.
Values = dict[Hyperparameter, Tensor]


def assign(values: Values) -> Values:
    """It gives the values that it replaced."""
    before = {part: part.value for part in values}
    for part, value in values.items():
        part.value = value
    return before


def pack(node: Any) -> Any:
    """A tree as dicts, lists and NumPy arrays."""
    if isinstance(node, Part):
        parts = {field.name: pack(getattr(node, field.name)) for field in fields(node)}
        return {"kind": type(node).__name__} | parts
    if isinstance(node, list):
        return [pack(part) for part in node]
    return node.numpy(force=True).copy() if isinstance(node, Tensor) else node


def unpack(node: Any, device: torch.device) -> Any:
    if isinstance(node, dict):
        parts = {name: unpack(part, device) for name, part in node.items() if name != "kind"}
        return Part.kinds[node["kind"]](**parts)
    if isinstance(node, list):
        return [unpack(part, device) for part in node]
    return torch.tensor(node, device=device) if isinstance(node, np.ndarray) else node


def copied(node: T, device: torch.device) -> T:
    """The copy shares nothing, not even between its own branches."""
    return cast(T, unpack(pack(node), device))

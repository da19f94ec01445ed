"""The little that differs between array libraries, which the array API leaves open."""

from __future__ import annotations

import importlib
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special

from raphson.arrays import Array
from raphson.errors import DataError

try:
    import array_api_compat as compat
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'CuPy and PyTorch arrays need array-api-compat: pip install "raphson[gpu]"',
        name=error.name,
    ) from None


def download(raw: Any) -> Array:
    """Every transfer to the host goes through here, and waits for the device."""
    if compat.is_torch_array(raw):
        return np.asarray(raw.cpu().numpy())
    if compat.is_cupy_array(raw):
        return np.asarray(raw.get())
    return np.from_dlpack(raw, device="cpu", copy=True)


@dataclass(frozen=True)
class Device:
    """An array namespace, and the place where its arrays lie."""

    xp: Any
    place: Any

    @classmethod
    def of(cls, raw: Any) -> Device:
        device = cls(compat.array_namespace(raw), compat.device(raw))
        try:
            device.xp.zeros((), dtype=device.xp.float64, device=device.place)
        except TypeError, ValueError:
            raise DataError(
                f"the device {device.place} has no float64, in which an exact fit adds up its "
                "sums. Move the data to the CPU."
            ) from None
        return device

    def current(self) -> AbstractContextManager[Any]:
        """CuPy works on the current card, wherever its arrays lie."""
        return self.place if compat.is_cupy_namespace(self.xp) else nullcontext()

    def checked(self, raw: Any, name: str) -> Any:
        """A user's array of real numbers, free of any record of gradients."""
        if compat.is_torch_array(raw):
            if raw.layout != self.xp.strided:
                raise DataError(f"{name} is a sparse tensor. Make it dense, or use a SciPy array.")
            raw = raw.detach()
        if self.xp.isdtype(raw.dtype, "complex floating"):
            raise DataError(f"{name} must hold real numbers, but its type is {raw.dtype}.")
        return raw

    def upload(self, values: Array) -> Any:
        # A copy: PyTorch takes neither negative strides nor memory that is read-only.
        return self.xp.asarray(np.array(values, order="C"), device=self.place)

    def special(self, name: str, *arguments: Any) -> Any:
        """A special function that CuPy, PyTorch and SciPy all have under this name."""
        if compat.is_torch_namespace(self.xp):
            return getattr(importlib.import_module("torch.special"), name)(*arguments)
        if compat.is_cupy_namespace(self.xp):
            return getattr(importlib.import_module("cupyx.scipy.special"), name)(*arguments)
        return self.upload(getattr(scipy.special, name)(*map(download, arguments)))

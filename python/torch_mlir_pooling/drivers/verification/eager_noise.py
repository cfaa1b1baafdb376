"""The small random errors that a disturbed run of eager PyTorch makes."""

import re
from collections.abc import Callable
from typing import Any

import torch

from ...backends.calling.operands import dtype_name
from ...importers.pytorch.aliases import storage_of
from ...torch_internals import pytree
from .precision import PRECISIONS, TILE_ERROR

# These may pick any of several equal elements.
_FREE_ON_TIES = ("topk", "sort", "kthvalue", "median")
# These weigh and sum their operand, and so round even whole numbers.
_WEIGHING = re.compile(
    "^conv|linear|mm$|matmul|einsum|avg_pool|lp_pool|mean|norm|^var|^std|interpolate|upsample"
    "|softmax|attention|grid_sample|roi_align|cdist|cosine"
)
# These have an absolute error, and the gated ones multiply that by their operand.
_APPROXIMATED = re.compile(
    "sigmoid|expit|tanh?$|erf|ndtr|sinh?$|cosh?$|^[sc]?elu|softplus|expm1|log1p|log_softmax"
    "|logsumexp|logaddexp|entropy|loss|^lstm|^gru|^rnn"
)
_GATED = re.compile(
    "^(gelu|silu|mish|glu|tanhshrink)"
)  # The share of the usual error that a folded weight gets.
_FOLDING_SHARE = 1 / 32


class Noise:
    def __init__(self) -> None:
        self._generator = torch.Generator().manual_seed(0)

    def around(self, name: str, operand: Any, run: Callable[[Any], Any]) -> Any:
        """The result of an op, which `run` computes from its first operand."""
        if operand is None:
            return self.disturbed(run(operand))
        if _GATED.search(name):
            gate = operand.abs().nan_to_num(0, 0, 0).amax() if name == "glu" else operand.abs()
            return self._with_error(run(operand), absolute=gate)
        if _APPROXIMATED.search(name):
            return self._with_error(run(operand), absolute=1.0)
        if _WEIGHING.search(name) and not name.endswith("_"):
            return self._with_error(run(self._with_error(operand)), is_tiled=name[:4] == "conv")
        result = run(operand)
        if name == "argsort" or (name in _FREE_ON_TIES and isinstance(result, tuple)):
            return self._with_ties_broken(operand, run)
        is_new = storage_of(result) not in (None, storage_of(operand))
        return self.disturbed(result) if is_new else result

    def disturbed(self, value: Any) -> Any:
        """Small whole numbers are exact, and may be indices."""
        if torch.is_tensor(value) and value.is_floating_point() and dtype_name(value) in PRECISIONS:
            limit = 1 / PRECISIONS[dtype_name(value)].relative
            if torch.equal(value, value.round().clamp(-limit, limit)):
                return value
        return self._with_error(value)

    def folded(self, weight: Any) -> Any:
        """A bias or a scale, which compiled code may have rounded once or twice.

        Its error is the same at every position, and so does not average out as an op's does.
        """
        noisy = self.disturbed(weight)
        is_wide = noisy is not weight and weight.itemsize >= 4
        if not is_wide:
            return noisy
        return weight.lerp(noisy, _FOLDING_SHARE).where(weight.isfinite(), weight)

    def _with_error(self, value: Any, absolute: Any = None, is_tiled: bool = False) -> Any:
        if type(value) is tuple:
            return tuple(self._with_error(part, absolute) for part in value)
        precision = PRECISIONS.get(dtype_name(value)) if torch.is_tensor(value) else None
        if not (precision and value.numel()):
            return value
        noise = self._uniform(value, torch.promote_types(value.real.dtype, torch.float32))
        result = value * (1 + precision.relative * noise)
        if absolute is not None:
            result += noise * precision.absolute * torch.as_tensor(absolute).nan_to_num(0, 0, 0)
        if is_tiled and value.dim() > 1:
            spatial = list(range(min(2, value.dim() - 1), value.dim()))
            result += noise * TILE_ERROR * value.abs().nan_to_num(0, 0, 0).amax(spatial, True)
        return result.to(value.dtype)

    def _with_ties_broken(self, operand: torch.Tensor, run: Callable[[Any], Any]) -> Any:
        scale = operand.double().nan_to_num(0, 0, 0).abs().max().clamp(min=1e-30)
        result = run(operand + 2**-40 * scale * self._uniform(operand, torch.float64))

        def restored(values: torch.Tensor) -> torch.Tensor:
            if not values.is_floating_point():
                return values
            return (values if operand.is_floating_point() else values.round()).to(operand.dtype)

        return pytree.tree_map_only(torch.Tensor, restored, result)

    def _uniform(self, like: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        noise = torch.empty_like(like, dtype=dtype, device="cpu")
        return noise.uniform_(-1, 1, generator=self._generator).to(like.device)

"""What a GPU forbids or waits for, made an error on PyTorch's `meta` device, whose tensors have only shapes."""

import contextlib
import inspect
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

META = torch.device("meta")
_UPLOADS = {torch.tensor, torch.as_tensor, torch.Tensor.new_tensor}
_READS = {torch.Tensor.tolist, torch.Tensor.numpy}
_INDEXING = {torch.Tensor.__getitem__, torch.Tensor.__setitem__}
_WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class HostError(AssertionError):
    pass


def _tensors(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor)]


class _Operators(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        # A CPU tensor of no dimensions is passed to a kernel as a plain number.
        if any(each.device != META and each.dim() for each in _tensors((args, kwargs))):
            raise HostError(f"{operator} takes a CPU tensor")
        if any(each.is_meta for each in _tensors(args)):
            if operator is torch.ops.aten.index.Tensor:
                waits = any(each.dtype == torch.bool for each in _tensors(args[1]))
            else:
                waits = _WAITS.intersection(operator.tags) or kwargs.get("device") == torch.device("cpu")
            if waits or operator is torch.ops.aten._linalg_check_errors.default:
                raise HostError(f"{operator} reads from the device")
        return operator(*args, **kwargs)


class _Functions(TorchFunctionMode):
    """For the transfers that reach no operator on this device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in _READS:
            raise HostError(f"{function.__name__} reads from the device")
        if function in _INDEXING:
            indices = args[1] if isinstance(args[1], tuple) else [args[1]]
            if any(isinstance(each, list) for each in indices):
                raise HostError("a list as an index is a CPU tensor")
        result = function(*args, **(kwargs or {}))
        if function in _UPLOADS and result.is_meta and result is not args[0]:
            raise HostError(f"{function.__name__} copies a CPU tensor to the device")
        return result


@contextlib.contextmanager
def device_only():
    with (
        # Neither autocast nor the fused optimiser's check of its device knows `meta`.
        mock.patch("torch.autocast", lambda *_, **__: contextlib.nullcontext()),
        mock.patch.object(inspect.getmodule(torch.optim.AdamW._init_group), "_device_dtype_check_for_fused"),
        _Functions(),
        _Operators(),
    ):
        yield

"""Joins a layer to autograd, so that each backward pass makes one step, however often the layer was called."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch

from gpukit.table.torch.cuda import current_stream
from gpukit.table.torch.rows import Backward, Bags


class Gradients:
    """The calls that backward passes have reached. Those of a pass that fails, or takes no step, go with its graph."""

    def __init__(self) -> None:
        self._by_node: weakref.WeakKeyDictionary[Any, tuple[int, Backward, int]] = weakref.WeakKeyDictionary()

    def add(self, node: Any, call: Backward) -> None:
        self._by_node[node] = torch._C._current_graph_task_id(), call, _stream_for(call)

    def take(self) -> list[Backward]:
        """Return those of this pass, for use on the current stream, which autograd has made wait for theirs."""
        current = torch._C._current_graph_task_id()
        calls = [self._by_node.pop(node)[1:] for node, entry in list(self._by_node.items()) if entry[0] == current]
        for call, stream in calls:
            if stream != _stream_for(call):
                for tensor in call.ids, call.bags.offsets, call.bags.weights, call.gradient:
                    if tensor is not None:
                        tensor.record_stream(torch.cuda.current_stream(tensor.device))
        return [call for call, _ in calls]


def _stream_for(call: Backward) -> int:
    return current_stream(call.ids.get_device()) if call.ids.is_cuda else 0


class Pooling(torch.autograd.Function):  # type: ignore[misc]
    """`anchor` is the layer's empty parameter. Autograd reaches it once all the layer's calls have their gradients."""

    @staticmethod
    def forward(
        context: Any,
        anchor: torch.Tensor | None,
        weights: torch.Tensor | None,
        ids: torch.Tensor,
        bags: Bags,
        read: Callable[[Sequence[Bags]], list[torch.Tensor]],
        gradients: Gradients,
    ) -> torch.Tensor:
        # The weights' gradient needs the vectors as they are now.
        pooled, *vectors = read([bags, Bags(bags.n, bags.n, 1)] if context.needs_input_grad[1] else [bags])
        context.save_for_backward(anchor, ids, bags.offsets, weights, *vectors)
        context.bags, context.gradients = bags._replace(offsets=None, weights=None), gradients
        return pooled

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        anchor, ids, offsets, weights, *vectors = context.saved_tensors
        bags, of_anchor, of_weights = context.bags._replace(offsets=offsets, weights=weights), None, None
        if context.needs_input_grad[0]:
            context.gradients.add(context, Backward(ids, bags, gradient))
            of_anchor = torch.empty_like(anchor)
        if vectors:
            of_weights = (vectors[0].float() * gradient[bags.of_each_id(ids.device)]).sum(1).to(weights.dtype)
        return of_anchor, of_weights, None, None, None, None

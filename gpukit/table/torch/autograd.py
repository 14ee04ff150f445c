"""Joins a layer to autograd, so that each backward pass makes one step, however often the layer was called."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from gpukit.table.torch.cuda import current_stream
from gpukit.table.torch.rows import Backward, Bags


class Gradients:
    """The calls that a backward pass has reached so far. Those of a pass that failed or took no step are forgotten."""

    def __init__(self) -> None:
        self._calls: list[tuple[Backward, int]] = []
        self._pass = -1

    def add(self, call: Backward) -> None:
        if self._pass != (current := torch._C._current_graph_task_id()):
            self._calls, self._pass = [], current
        self._calls.append((call, _stream_for(call)))

    def take(self) -> list[Backward]:
        """Return them, for use on the current stream, which autograd has made wait for theirs."""
        calls, self._calls = self._calls if self._pass == torch._C._current_graph_task_id() else [], []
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
            context.gradients.add(Backward(ids, bags, gradient))
            of_anchor = torch.empty_like(anchor)
        if vectors:
            of_weights = (vectors[0].float() * gradient[bags.of_each_id(ids.device)]).sum(1).to(weights.dtype)
        return of_anchor, of_weights, None, None, None, None

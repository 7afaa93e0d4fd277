"""The jobs of zuko's flows, and of a variational autoencoder in plain PyTorch."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
import zuko
from shapes import Shape
from tools import Job, JobFactory


def capture_graph(work: Job) -> Job:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()  # compiles, and allocates the optimizer's state
        work()
    with torch.cuda.graph(graph, stream=stream):
        work()
    # The closure keeps `work`, which owns the graph's inputs.
    return lambda: (work, graph.replay(), torch.cuda.synchronize())


def make_step(
    module: torch.nn.Module, objective: Callable[[torch.Tensor], torch.Tensor], device: str
) -> Callable[[torch.Tensor], None]:
    """Returns a function that takes one Adam step, to maximize the mean of `objective` on a batch."""
    adam = torch.optim.Adam(module.parameters(), fused=True, capturable=device == "cuda")

    def run_step(x: torch.Tensor) -> None:
        adam.zero_grad()
        (-objective(x).mean()).backward()
        adam.step()

    return run_step


def configure_torch(shape: Shape) -> None:
    torch.set_default_dtype(getattr(torch, shape.dtype))
    torch.set_num_threads(shape.threads)
    torch.compiler.reset()


def make_zuko_jobs(shape: Shape, device: str = "cpu", is_compiled: bool = True) -> JobFactory:
    """On a GPU, each job is replayed as a CUDA graph."""
    configure_torch(shape)
    spline_shapes = [(shape.bins,), (shape.bins,), (shape.bins - 1,)]
    build = {
        "nsf-coupling": partial(
            zuko.flows.NICE, univariate=zuko.transforms.MonotonicRQSTransform, shapes=spline_shapes
        ),
        "nsf": partial(zuko.flows.NSF, bins=shape.bins),
        "maf": zuko.flows.MAF,
    }[shape.model]
    hidden = (shape.width, shape.width)
    flow = build(shape.features, shape.context, transforms=shape.block_count, hidden_features=hidden)
    flow.to(device)
    context = torch.randn(shape.context, device=device) if shape.context > 0 else None
    log_prob = torch.compile(lambda x: flow(context).log_prob(x), dynamic=False, disable=not is_compiled)
    # Compiling an autoregressive inverse would unroll one network for each feature.
    invert = torch.compile(
        lambda z: flow(context).transform.inv(z),
        dynamic=False,
        disable=not is_compiled or shape.model != "nsf-coupling",
    )
    functions = {
        "step": make_step(flow, log_prob, device),
        "score": torch.no_grad()(log_prob),
        "row": torch.no_grad()(log_prob),
        "sample": torch.no_grad()(lambda x: invert(torch.randn_like(x))),
    }

    def make_job(job: str, row_count: int) -> Job:
        work = partial(functions[job], torch.randn(row_count, shape.features, device=device))
        return capture_graph(work) if device == "cuda" else work

    return make_job


def make_autoencoder_jobs(shape: Shape) -> JobFactory:
    """Trains on the compiled ELBO, with tanh networks and a Bernoulli likelihood."""
    configure_torch(shape)

    def make_network(input_count: int, output_count: int) -> torch.nn.Module:
        widths = pairwise([input_count, shape.width, shape.width, output_count])
        layers = [layer for pair in widths for layer in (torch.nn.Linear(*pair), torch.nn.Tanh())]
        return torch.nn.Sequential(*layers[:-1])

    encoder = make_network(shape.features, 2 * shape.block_count)
    decoder = make_network(shape.block_count, shape.features)

    def compute_elbo(x: torch.Tensor) -> torch.Tensor:
        location, log_scale = encoder(x).split(shape.block_count, dim=1)
        scale = log_scale.exp()
        logits = decoder(torch.addcmul(location, scale, torch.randn_like(scale)))
        cross_entropy = torch.nn.functional.binary_cross_entropy_with_logits(logits, x, reduction="none")
        return (log_scale + (1 - location.square() - scale.square()) / 2).sum(1) - cross_entropy.sum(1)

    step = make_step(torch.nn.ModuleList([encoder, decoder]), torch.compile(compute_elbo), "cpu")
    return lambda _, row_count: partial(step, torch.empty(row_count, shape.features).bernoulli_(0.2))

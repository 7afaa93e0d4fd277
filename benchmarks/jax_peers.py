"""The jobs of FlowJAX's flows, each compiled by jax.jit."""

from functools import partial
from typing import Any

import equinox
import jax
import optax
from flowjax import bijections, distributions, flows
from shapes import Shape
from tools import Job, JobFactory


def make_flowjax_jobs(shape: Shape) -> JobFactory:
    jax.config.update("jax_enable_x64", shape.dtype == "float64")
    key = jax.random.key(0)
    network = {"nn_width": shape.width, "nn_depth": 2}
    spline = bijections.RationalQuadraticSpline(knots=shape.bins - 1, interval=5)
    build = {
        "nsf-coupling": partial(flows.coupling_flow, transformer=spline, **network),
        "nsf": partial(flows.masked_autoregressive_flow, transformer=spline, **network),
        "maf": partial(flows.masked_autoregressive_flow, **network),
        "planar": partial(flows.planar_flow, negative_slope=0.1),
    }[shape.model]
    base = distributions.StandardNormal((shape.features,))
    flow = build(key, base_dist=base, flow_layers=shape.block_count, cond_dim=shape.context or None)
    context = jax.random.normal(key, (shape.context,)) if shape.context > 0 else None
    weights, structure = equinox.partition(flow, equinox.is_inexact_array)
    adam = optax.adam(1e-3)

    def compute_log_prob(parameters: object, x: jax.Array) -> jax.Array:
        return equinox.combine(parameters, structure).log_prob(x, context)

    def run_step(parameters: object, moments: object, x: jax.Array) -> object:
        gradients = jax.grad(lambda values: -compute_log_prob(values, x).mean())(parameters)
        updates, moments = adam.update(gradients, moments)
        return optax.apply_updates(parameters, updates), moments

    def make_job(job: str, row_count: int) -> Job:
        def draw_rows(parameters: object, sample_key: jax.Array) -> jax.Array:
            return equinox.combine(parameters, structure).sample(sample_key, (row_count,), context)

        x = jax.random.normal(key, (row_count, shape.features))
        calls: dict[str, Any] = {"step": (run_step, adam.init(weights), x), "sample": (draw_rows, key)}
        function, *arguments = calls.get(job, (compute_log_prob, x))
        work = partial(jax.jit(function), weights, *arguments)
        return lambda: jax.block_until_ready(work())

    return make_job

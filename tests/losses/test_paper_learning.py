"""The paper's network and the paper's loss together, on generated pairs."""

from functools import partial

import jax
import jax.numpy as jnp
import optax

from uraft_jax.data.camera import Camera
from uraft_jax.data.flows import RandomFlow
from uraft_jax.data.generator import Generator
from uraft_jax.data.particles import Particles
from uraft_jax.losses.paper import PaperObjective
from uraft_jax.models.raft.network import Raft32
from uraft_jax.ops.anchor import convert_anchor

NARROW_NETWORK = Raft32(
    encoder_widths=(12,),
    feature_width=16,
    hidden_width=12,
    context_width=4,
    correlation_widths=(24, 16),
    flow_widths=(4, 4),
    motion_width=16,
    head_width=16,
    radius=2,
    levels=1,
    iterations=2,
    normalisation="standardised",
)
SOURCE = Generator(
    size=16,
    margin=2,
    flow=RandomFlow(max_displacement=2.0, gradient=(0.01, 0.05)),
    particles=Particles(density=(0.08, 0.15), diameter=(2.5, 4.0), out_of_plane=(0.0, 0.0)),
    camera=Camera(noise=(0.0, 0.01), faults=0.0, obstacles=0.0),
)
STEP_COUNT, BATCH_SIZE, VALIDATION_BATCH_COUNT = 1000, 4, 8
OBJECTIVE = PaperObjective(
    smoothness=0.02, edge_sensitivity=150, occlusion_start=800, regulariser_start=600, regulariser_ramp=200
)


def test_a_narrowed_raft32_lowers_its_true_error_without_labels():
    optimiser = optax.chain(
        optax.clip_by_global_norm(1.0), optax.adam(optax.cosine_decay_schedule(4e-3, STEP_COUNT))
    )

    @jax.jit
    def sample_batch(index):
        keys = jax.random.split(jax.random.key(index), BATCH_SIZE)
        return jax.vmap(SOURCE.sample, (0, None))(keys, index)

    def compute_loss(variables, batch, step):
        score = OBJECTIVE(partial(NARROW_NETWORK.apply, variables), batch.replace(flow=None), step, None)
        return sum(score.terms.values()).mean()

    @jax.jit
    def run_training_step(variables, state, batch, step):
        updates, state = optimiser.update(jax.grad(compute_loss)(variables, batch, step), state)
        return optax.apply_updates(variables, updates), state

    validation_batch = jax.tree.map(
        lambda *parts: jnp.concatenate(parts),
        *(sample_batch(STEP_COUNT + i) for i in range(VALIDATION_BATCH_COUNT)),
    )
    frames = validation_batch.crop(validation_batch.frame_a), validation_batch.crop(validation_batch.frame_b)
    truth = validation_batch.crop(
        convert_anchor(validation_batch.flow, validation_batch.anchor, NARROW_NETWORK.anchor)
    )

    @jax.jit
    def compute_endpoint_error(variables):
        return jnp.linalg.norm(NARROW_NETWORK.apply(variables, *frames).flow - truth, axis=-1).mean()

    # This kind of key compiles in a fraction of the time that the default takes for so many layers.
    variables = jax.jit(NARROW_NETWORK.init)(jax.random.key(0, impl="unsafe_rbg"), *frames)
    state, initial_error = optimiser.init(variables), compute_endpoint_error(variables)
    for step in range(STEP_COUNT):
        variables, state = run_training_step(variables, state, sample_batch(step), step)
    # A network that only collapsed to zero flow must not pass.
    zero_flow_error = jnp.linalg.norm(truth, axis=-1).mean()
    assert compute_endpoint_error(variables) < 0.5 * min(initial_error, zero_flow_error)

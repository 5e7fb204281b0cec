"""Forms of ops that work around XLA's CPU backend. Only `uraft_jax.ops` imports them."""

"""Pure array functions.

An "image" is a (batch, y, x, channel) array, and "planes" are a (batch, channel, y, x) array.
Where XLA's CPU backend needs its own form of an op, the op selects it by the platform that the program is lowered
for, so that exported and ahead-of-time compiled programs get the form of their target.
"""

"""Numba's compiler, cut down to what kernels need, so that the first fit waits far less.

Everything that relies on Numba's internals is here, and is why its version has an upper bound.
Nothing global is patched: other users of Numba in the process are unaffected.
"""

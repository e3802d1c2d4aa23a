"""The process in which one order is tried.

To the engine it is a first run, with an empty journal. The export plays the outside world, beneath the
engine, so that a request inside a step is caught as surely as one outside. Nothing leaves the process unless
it is known to change nothing, or the seller has allowed it.
"""

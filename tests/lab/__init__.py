"""Real and scripted parts to run burpmq against, for the system tests, the bench and the demo.

Only `wire` and `scenes` need more than the standard library.
"""

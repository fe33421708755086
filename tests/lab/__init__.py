"""Real and scripted parts to run burpmq against, for the system tests, the bench and the demo.

Only `wire` needs more than the standard library.
"""

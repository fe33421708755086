"""`./dev bench`: burpmq beside its peers, measured in one run. See docs/performance.md."""

"""`make bench-quality`: the planner's decisions beside those of an exact solver, on the same clusters."""

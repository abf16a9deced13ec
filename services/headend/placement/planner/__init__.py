"""Decides which streamer holds which role of which stream. Pure: no clock, no randomness, no I/O."""

from headend.placement.planner.planner import Plan, Planner, plan_cluster

__all__ = ["Plan", "Planner", "plan_cluster"]

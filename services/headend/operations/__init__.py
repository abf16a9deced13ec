"""Requests from workflow engines: accepted once stored, worked under a lease, and answered with events."""

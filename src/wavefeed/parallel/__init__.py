"""Mapping a function over jobs, on threads or on Ray."""

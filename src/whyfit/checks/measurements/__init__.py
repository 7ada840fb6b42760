"""Experiments and measurements that several checks, or the diagnosis itself, share."""

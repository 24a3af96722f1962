"""Carries changes in the cache to subscribers, asking the policy at each delivery."""

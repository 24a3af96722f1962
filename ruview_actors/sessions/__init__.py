"""Sessions and their subscriptions, which ask the policy at each delivery."""

"""What the household knows, sent on to Home Assistant."""

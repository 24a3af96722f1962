"""What `init` finds, asks and writes."""

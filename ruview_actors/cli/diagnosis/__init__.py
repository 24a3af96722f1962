"""What `doctor` checks. It reads and listens, and changes nothing."""

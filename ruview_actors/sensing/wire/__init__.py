"""What upstream sends, and what it means. Synchronous code that is handed the time."""

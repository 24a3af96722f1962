"""The page at `/`: static files, and one operation that is not a tool."""

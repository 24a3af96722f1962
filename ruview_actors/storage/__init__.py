"""The one way to keep data in SQL: versioned files, used off the loop."""

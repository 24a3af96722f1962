"""The one way to keep data in SQL: versioned stores, used off the loop."""

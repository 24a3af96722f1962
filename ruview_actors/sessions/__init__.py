"""What clients leave behind between calls, and the actors that own it."""

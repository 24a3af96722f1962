"""OAuth 2.1 for clients that cannot send a fixed token. Imported only when it is on."""

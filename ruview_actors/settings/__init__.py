"""What the owner configured: flags beat the environment, which beats config.toml."""

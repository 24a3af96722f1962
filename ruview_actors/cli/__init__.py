"""The command line. Each top-level command is the module of its name."""

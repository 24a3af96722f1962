"""The tools, resources and prompts on offer."""

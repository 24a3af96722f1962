"""The one gate that every tool, resource, prompt, event and page passes."""

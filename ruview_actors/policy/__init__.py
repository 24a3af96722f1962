"""Who may know what: the policy file, the rules made from it, and redaction."""

"""Who may know what: the policy, credentials, redaction and the audit trail."""

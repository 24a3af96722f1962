"""Which process of a home records and alerts, and how far its clock can be trusted."""

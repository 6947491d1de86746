"""The work that jobs do, one step a module. docs/architecture.md follows a scan through them."""

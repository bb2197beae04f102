"""The search for crashes and wrong results. docs/testing.md gives its commands."""

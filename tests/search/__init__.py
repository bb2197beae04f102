"""The search for crashes and wrong results. docs/internals/testing.md gives its commands."""

"""The seeded fault test: docs/testing.md describes it."""

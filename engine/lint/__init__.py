"""Static checks, the test runner and the JSON Schema for rule sets. None of them needs a store or user data."""

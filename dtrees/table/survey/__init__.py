"""What a table holds, and the schema that follows from it."""

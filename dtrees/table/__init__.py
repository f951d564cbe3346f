"""A user's table to a schema, and to blocks of small integer codes."""

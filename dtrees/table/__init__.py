"""Read a user's table: find its schema, and encode its rows as blocks of small integer codes."""

"""Between files and memory: the tables that users save, and stored models."""

"""Files that hold models and trees: reaching them, their container, and migrations."""

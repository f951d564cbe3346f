"""What finished trees say of rows."""

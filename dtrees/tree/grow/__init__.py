"""The two growers: depth first for rows in one place, and by level for rows that lie anywhere."""

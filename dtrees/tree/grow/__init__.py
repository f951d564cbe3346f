"""The two growers: depth first for rows in memory, and by level for rows in many blocks."""

"""Speed, memory and accuracy beside other libraries. `docs/performance.md` has the method."""

"""What is learnt after a fit, from rows that the model has not seen, and how new rows drift."""

"""The honest causal forest (Athey, Tibshirani and Wager, 2019)."""

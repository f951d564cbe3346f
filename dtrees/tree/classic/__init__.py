"""The classic split rules: ID3, C4.5, CHAID and conditional inference."""

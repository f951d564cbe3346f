"""The families of models. Each folder has its fit, its model, its stored keys and its export."""

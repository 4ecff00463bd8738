"""The path of a row, from a prediction to the results."""

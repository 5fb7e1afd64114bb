"""Token scores for a prediction, by each method and route."""

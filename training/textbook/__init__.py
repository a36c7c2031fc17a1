"""The textbook experiments: their recipes, and the code that reruns and draws them."""

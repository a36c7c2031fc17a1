"""The `auto` recipe: a search for the best members and rule within a time limit."""

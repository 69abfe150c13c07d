"""From a request to a recipe: the catalog, matching, merging, and the origin of every value."""

"""From a recipe to releases, and from releases to the files of a bundle."""

"""One module per family of rules. `lint.registry` lists them; `pages/` has their texts."""

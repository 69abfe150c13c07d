"""The checks of the `job/` family, by subject. `lint.rules.job` runs them."""

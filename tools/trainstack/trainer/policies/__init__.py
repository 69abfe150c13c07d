"""One module per ML policy.

Each has `apply(draft: Draft) -> Launch`. It changes the draft's pods, adds the ConfigMaps and
Secrets that they need, reports settings that can't take effect, and raises `RenderError` for a
job that it can't serve. `plain` is the shortest example.
"""

"""Acts on what no pod can see from inside. docs/watchdog.md describes it."""

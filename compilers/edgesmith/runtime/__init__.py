"""From generated sources to a bundle, and from a bundle to a run. Every target shares it."""

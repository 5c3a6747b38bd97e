"""Android's Neural Networks API, levels 27 to 30."""

"""One function from inputs to outputs for each stage."""

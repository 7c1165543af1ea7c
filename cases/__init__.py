"""Ready-to-run examples, one folder each; `backanalysis init` copies them."""

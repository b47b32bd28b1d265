"""What a fit leaves out: weightless classes, rare levels and terms, and wild targets."""

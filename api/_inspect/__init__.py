"""Looking at a function: its program, its residuals, and checks of its values and derivatives."""

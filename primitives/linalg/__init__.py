"""Products, convolutions and Fourier transforms, and factorisations, whose failure gives NaN."""

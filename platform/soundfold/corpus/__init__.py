"""Audio headers and annotations, in any layout, read into recordings and calls."""

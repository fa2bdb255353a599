"""Audio to frames, frames to labelled windows, and the store that holds the frames."""

"""The napari plugin: outline, train, segment and correct in one window."""

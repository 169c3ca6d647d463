"""DICOM: series as scans, segmentations and structure sets as labels."""

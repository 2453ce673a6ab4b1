"""DICOM slices, their place in the patient, and the crop that models see."""

"""Reading users' images and masks: NIfTI, NRRD, MetaImage and DICOM. `volumes` is the way in."""

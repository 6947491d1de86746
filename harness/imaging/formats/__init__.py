"""Reading users' images and masks: NIfTI, NRRD, MetaImage and DICOM. Start with the module `volumes`."""

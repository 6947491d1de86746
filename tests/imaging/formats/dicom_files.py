"""Writes volumes as a scanner and a viewer would. highdicom writes the SEG files, independently of our reader."""

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, MRImageStorage, RTStructureSetStorage, generate_uid
from pydicom.valuerep import DS

STUDY = generate_uid(entropy_srcs=["study"])
SPACE = generate_uid(entropy_srcs=["space"])


def decimals(values):
    return [DS(float(value), auto_format=True) for value in values]


def dataset(kind, **tags):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.SOPClassUID = kind
    file.SOPInstanceUID = generate_uid()
    file.StudyInstanceUID = STUDY
    file.SpecificCharacterSet = "ISO_IR 192"
    file.PatientID = "secret-id"
    file.PatientName = "Secret^Name"
    for empty in ("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"):
        setattr(file, empty, "")
    file.update(tags)
    return file


def item(**tags):
    made = Dataset()
    made.update(tags)
    return made


def slices(image, modality="CT", first=1, **tags):
    """One dataset for each slice of the image. CT is stored with the usual intercept of -1024."""
    axes = np.reshape(image.GetDirection(), (3, 3)).T
    spacing = image.GetSpacing()
    intercept = -1024 if modality == "CT" else 0
    shared = {
        "Modality": modality,
        "SeriesInstanceUID": generate_uid(),
        "SeriesNumber": 1,
        "FrameOfReferenceUID": SPACE,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "ImageOrientationPatient": decimals(axes[:2].ravel()),
        "PixelSpacing": decimals([spacing[1], spacing[0]]),
        "SliceThickness": decimals([spacing[2]])[0],
        "RescaleSlope": 1,
        "RescaleIntercept": intercept,
    } | tags
    files = []
    for z, plane in enumerate(sitk.GetArrayFromImage(image)):
        file = dataset(CTImageStorage if modality == "CT" else MRImageStorage, InstanceNumber=first + z, **shared)
        file.ImagePositionPatient = decimals(image.TransformIndexToPhysicalPoint((0, 0, z)))
        file.set_pixel_data((plane.astype(int) - intercept).astype(np.int16), "MONOCHROME2", 16)
        files.append(file)
    return files


def save(files, folder):
    """Under names without an ending, in an order that says nothing about position."""
    folder.mkdir(parents=True, exist_ok=True)
    start = len(list(folder.iterdir()))
    for file, number in zip(files, np.random.default_rng(0).permutation(len(files)), strict=True):
        file.save_as(folder / f"IM{start + number:04d}", enforce_file_format=True)
    return folder


def enhanced(files):
    """The slices as one multi-frame file."""
    first = files[0]
    whole = dataset("1.2.840.10008.5.1.4.1.1.4.1", Modality="MR", SeriesInstanceUID=first.SeriesInstanceUID)
    whole.set_pixel_data(np.stack([file.pixel_array for file in files]), "MONOCHROME2", 16)
    whole.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness)],
        )
    ]
    whole.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=file.ImagePositionPatient)],
            FrameContentSequence=[item(TemporalPositionIndex=int(file.get("TemporalPositionIdentifier", 1)))],
            PixelValueTransformationSequence=[
                item(RescaleSlope=file.RescaleSlope, RescaleIntercept=file.RescaleIntercept)
            ],
        )
        for file in files
    ]
    return whole


def write_seg(path, files, masks, kind="BINARY"):
    """`masks` by name, on the grid of `files`. Empty frames are left out."""
    hd = pytest.importorskip("highdicom")

    tissue = hd.sr.CodedConcept("85756007", "SCT", "Tissue")
    hd.seg.Segmentation(
        source_images=files,
        pixel_array=np.stack([sitk.GetArrayFromImage(mask) for mask in masks.values()], axis=-1),
        segmentation_type=kind,
        segment_descriptions=[
            hd.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL") for number, name in enumerate(masks, 1)
        ],
        series_instance_uid=generate_uid(),
        series_number=99,
        sop_instance_uid=generate_uid(),
        instance_number=1,
        manufacturer="test",
        manufacturer_model_name="test",
        software_versions="1",
        device_serial_number="1",
    ).save_as(path)
    return path


def write_rtstruct(path, image, structures):
    """`structures` by name: contours, each a list of (x, y, z) indices of `image`."""
    file = dataset(RTStructureSetStorage, Modality="RTSTRUCT", StructureSetROISequence=[], ROIContourSequence=[])
    for number, (name, contours) in enumerate(structures.items(), start=1):
        file.StructureSetROISequence.append(item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=SPACE))
        drawn = [
            item(
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(corners),
                ContourData=decimals(np.ravel(_in_millimetres(corners, image))),
            )
            for corners in contours
        ]
        file.ROIContourSequence.insert(0, item(ReferencedROINumber=number, ContourSequence=drawn))
    file.save_as(path, enforce_file_format=True)
    return path


def _in_millimetres(indices, image):
    return [image.TransformContinuousIndexToPhysicalPoint(index) for index in np.array(indices, float).tolist()]


def square(low, high, z):
    """Encloses the voxels from `low` to `high` in x and y."""
    start = low - 0.5
    end = high + 0.5
    return [(start, start, z), (end, start, z), (end, end, z), (start, end, z)]

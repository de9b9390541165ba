"""Reading the outlines that annotation tools save: LabelMe, CVAT, COCO and contour text files."""

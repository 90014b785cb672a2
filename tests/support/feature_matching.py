"""An independent reference for frame registration: SIFT matches at full resolution."""

import cv2
import numpy as np

NHA12D_SEQUENCES = [[f"CPVD_{index:02}" for index in indices] for indices in (range(2, 5), range(5, 10))]


def estimate_reference_step_px(previous_image, image):
    """Return the downward displacement in the center column, halfway between the centers of two gray frames.

    The road must move down by more than half a frame. The displacement varies across an unrectified frame, so an affine
    transform is fitted to the matches.
    """
    row_count, column_count = image.shape
    half_row_count = row_count // 2
    sift = cv2.SIFT_create(2000)
    previous_keypoints, previous_descriptors = sift.detectAndCompute(previous_image[:half_row_count], None)
    keypoints, descriptors = sift.detectAndCompute(image[half_row_count:], None)
    candidates = cv2.BFMatcher().knnMatch(previous_descriptors, descriptors, k=2)
    matches = [best for best, second in candidates if best.distance < 0.7 * second.distance]
    previous_px = np.array([previous_keypoints[match.queryIdx].pt for match in matches])
    current_px = np.array([keypoints[match.trainIdx].pt for match in matches]) + np.array([0, half_row_count])
    midpoints_px = (previous_px + current_px) / 2 - (np.array([column_count, row_count]) - 1) / 2
    transform, _ = cv2.estimateAffine2D(midpoints_px, current_px - previous_px, ransacReprojThreshold=5)
    return float(transform[1, 2])

"""Buffers on the GPU, and the images that are resident in them. A single thread must use each object."""

import math
import weakref

import numpy as np
import pycuda.driver as cuda

from engines.runtime import NetworkImage, Windows


class TransferBuffer:
    """Page-locked host memory, which asynchronous copies require, and device memory of the same size."""

    def __init__(self, max_shape: tuple[int, ...], dtype: type) -> None:
        self.size = math.prod(max_shape)
        self._host = cuda.pagelocked_empty(self.size, dtype)
        self.device = cuda.mem_alloc(self._host.nbytes)

    def enqueue_upload(self, values: np.ndarray, stream: cuda.Stream) -> None:
        host_values = self._host[: values.size].reshape(values.shape)
        np.copyto(host_values, values, casting="no")
        cuda.memcpy_htod_async(self.device, host_values, stream)

    def enqueue_download(self, shape: tuple[int, ...], stream: cuda.Stream) -> np.ndarray:
        """Return a view of the host memory, which is valid from when `stream` completes until the next call."""
        host_values = self._host[: math.prod(shape)].reshape(shape)
        cuda.memcpy_dtoh_async(host_values, self.device, stream)
        return host_values


class ResidentImages:
    """Uploads each image once. Its buffer is reused when the image has been garbage-collected."""

    def __init__(self, stream: cuda.Stream) -> None:
        self._stream = stream
        self._buffers: list[TransferBuffer] = []
        # The values are indices, because the thread that frees an image must not free a buffer.
        self._buffer_indices: weakref.WeakKeyDictionary[NetworkImage, int] = weakref.WeakKeyDictionary()

    def _select_free_buffer(self, shape: tuple[int, ...]) -> int:
        """Return the index of a buffer that no image uses, after allocating or enlarging one if necessary."""
        free_indices = set(range(len(self._buffers))).difference(self._buffer_indices.values())
        if not free_indices:
            self._buffers.append(TransferBuffer(shape, np.uint8))
            return len(self._buffers) - 1
        index = max(free_indices, key=lambda index: self._buffers[index].size)
        if self._buffers[index].size < math.prod(shape):
            self._buffers[index] = TransferBuffer(shape, np.uint8)
        return index

    def _upload_image_once(self, image: NetworkImage) -> TransferBuffer:
        if image not in self._buffer_indices:
            index = self._select_free_buffer(image.pixels.shape)
            self._buffers[index].enqueue_upload(image.pixels, self._stream)
            self._buffer_indices[image] = index
        return self._buffers[self._buffer_indices[image]]

    def enqueue_crops(self, windows: Windows, destination: TransferBuffer, first_index: int) -> None:
        """Copy `windows` within the GPU, to consecutive items of the batch in `destination` from `first_index` on."""
        row_count, column_count = windows.shape
        copy = cuda.Memcpy2D()
        copy.set_src_device(int(self._upload_image_once(windows.image).device))
        copy.src_pitch = windows.image.pixels.shape[1]
        copy.set_dst_device(int(destination.device))
        copy.dst_pitch = column_count
        copy.width_in_bytes = column_count
        copy.height = row_count
        for index, (row, column) in enumerate(windows.corners_px.tolist(), first_index):
            copy.src_y = row
            copy.src_x_in_bytes = column
            copy.dst_y = index * row_count
            copy(self._stream)

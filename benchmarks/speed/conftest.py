"""`make speed`: each part beside its peer, on one thread. docs/performance.md has the results."""

import pytest
import SimpleITK as sitk
import torch
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True)
def one_thread():
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield

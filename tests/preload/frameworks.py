# SPDX-License-Identifier: MIT
"""frameworks.py NAME: work whose output must not depend on the preloaded library."""

from __future__ import annotations

import hashlib
import os
import sys
import tempfile
from importlib import import_module
from importlib.util import find_spec
from typing import Any

COUNT = 4 << 20  # of 32-bit numbers


def need(name: str) -> Any:
    if not find_spec(name.split(".")[0]):
        print(f"it needs {name}")
        sys.exit(77)
    return import_module(name)


def show(array: Any) -> None:
    print(hashlib.sha256(need("numpy").ascontiguousarray(array).tobytes()).hexdigest())


def noise(*shape: int) -> Any:
    return need("numpy").random.default_rng(1).random(shape, dtype="float32")


def start_torch() -> Any:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch = need("torch")
    torch.manual_seed(0)
    torch.set_num_threads(2)
    return torch


def network(torch: Any) -> Any:
    layers = torch.nn.Linear(4096, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 4096)
    return torch.nn.Sequential(*layers).cuda()


def torch_training() -> None:
    """Forked workers read a data set that is pinned, and a thread pins their batches."""
    torch = start_torch()
    model = network(torch)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    data = torch.from_numpy(noise(2048, 4096)).pin_memory()
    for pins in True, False:
        options = {"num_workers": 2, "pin_memory": pins, "multiprocessing_context": "fork"}
        for batch in torch.utils.data.DataLoader(data, batch_size=512, shuffle=True, **options):
            on_gpu = batch.cuda(non_blocking=True)
            loss = (model(on_gpu) - on_gpu).square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            print(loss.item().hex())
    for parameter in model.cpu().parameters():
        show(parameter.detach())


def torch_graphs() -> None:
    torch = start_torch()
    model, graph = network(torch), torch.cuda.CUDAGraph()
    source = torch.from_numpy(noise(1024, 4096)).pin_memory()
    target = source.cuda()
    with torch.no_grad():
        model(target)
        with torch.cuda.graph(graph):
            result = model(target.copy_(source, non_blocking=True))
        for _ in range(3):
            source += 1
            graph.replay()
            show(result.cpu())


def torch_compile() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=folder, TORCHINDUCTOR_COMPILE_THREADS="1")
        torch = start_torch()
        function = torch.compile(lambda x: (x.sin() * 3 + x).relu(), mode="reduce-overhead")
        for step in range(4):
            show(function(torch.from_numpy(noise(COUNT) + step).cuda()).cpu())


def torch_nccl() -> None:
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    torch = start_torch()
    group = torch.distributed
    group.init_process_group("nccl", store=group.HashStore(), rank=0, world_size=1)
    tensor = torch.from_numpy(noise(COUNT)).cuda()
    gathered = torch.empty_like(tensor)
    group.all_reduce(tensor)
    group.all_gather_into_tensor(gathered, tensor * 2)
    show(gathered.cpu())
    group.destroy_process_group()


def cupy() -> None:
    module = need("cupy")
    for stream in module.cuda.Stream.null, module.cuda.Stream.ptds, module.cuda.Stream():
        with stream:
            array = module.asarray(noise(COUNT))
            show((array * 2 + 1).get())
            array.set(noise(COUNT) + 1)
            show(array.get())


def jax() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    module = need("jax")
    array = module.device_put(noise(COUNT), module.devices("gpu")[0])
    show(module.jit(lambda x: x * 2 + 1)(array))


def numba() -> None:
    # numba-cuda 0.30 still names a function that NumPy 2.5 has dropped.
    vars(need("numpy")).setdefault("row_stack", need("numpy").vstack)
    cuda = need("numba.cuda")

    @cuda.jit
    def double(values: Any) -> None:
        values[cuda.grid(1)] *= 2

    pinned = cuda.pinned_array(COUNT, "float32")
    pinned[:] = noise(COUNT)
    for source, stream in (noise(COUNT), 0), (pinned, cuda.stream()):
        array = cuda.to_device(source, stream)
        double[COUNT // 256, 256, stream](array)
        result = array.copy_to_host(stream=stream)
        cuda.synchronize()
        show(result)


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")]()

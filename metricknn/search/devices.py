"""Choosing the device. Nothing probes for a GPU until a search or `describe_devices` needs to know."""

from metricknn.search.cpu import processor
from metricknn.search.cpu.shard import CpuShard
from metricknn.search.cuda import probe
from metricknn.search.shards.shard import Shard


def choose(backend: str) -> type[Shard]:
    """The kind of shard for a back end. ``auto`` never takes the simulator."""
    if backend == "cpu" or (backend == "auto" and (probe.SIMULATED or probe.obstacle())):
        return CpuShard
    if obstacle := probe.obstacle():
        raise ValueError(f"the cuda backend cannot run: {obstacle}; use `backend='cpu'`")
    from metricknn.search.cuda.shard import CudaShard

    return CudaShard


def describe_devices() -> dict[str, str]:
    """The devices, and the code path that a search takes by default and why."""
    obstacle, default = probe.obstacle(), choose("auto")
    if default is not CpuShard:
        path = "CUDA float32 tiles; `precision='integer'` uses the tensor cores, on sm_80 and later"
    elif processor.VNNI:
        path = "8-bit and 16-bit integer tiles, since the processor has VNNI"
    elif processor.AVX2:
        path = f"16-bit products and 8-bit gaps, since the processor has {processor.INSTRUCTIONS} but no VNNI"
    elif processor.DOT:
        path = "8-bit tiles and BLAS products, since the processor has NEON's dot product"
    elif processor.NEON:
        path = "BLAS products and 8-bit gaps, since the processor has NEON but not its dot product"
    else:
        path = "BLAS products and float32 tiles, since the processor has neither AVX2 nor AVX-512"
    return {
        "CPU": f"{processor.NAME}: {CpuShard.device(None)}",
        "GPU": f"none usable: {obstacle}" if obstacle else choose("cuda").device(None),
        "Backend auto": default.device(None),
        "Code path": f"{path}; float64 decides",
    }

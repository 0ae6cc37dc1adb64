"""Whether a worker's device can be used, and how much of its memory."""

import torch

from harness.planning.memory import host_memory


def device_memory(device: torch.device) -> float:
    """All of it. Asking takes none, so a launcher may."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else host_memory()


def usable_memory(device: torch.device) -> float:
    """What other programs have left to this one."""
    if device.type != "cuda":
        return host_memory()
    try:
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    except RuntimeError:  # it is too full to be opened, another process has it alone, or it is broken
        return 0


def lasting_fault(device: torch.device) -> str | None:
    """After a failed assertion or a hardware error, a GPU fails every later call of the same process."""
    try:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None

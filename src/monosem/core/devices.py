"""Where tensors live, and in which precision training runs."""

import torch


def best_device() -> torch.device:
    """CUDA, MPS or the CPU, whichever this machine has."""
    # By default cuDNN rounds to TF32, which is as large as the changes that RIS and ROS measure.
    torch.backends.cudnn.allow_tf32 = False
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware computes in it. Attributions and stability never use it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)

"""Counter names shared by the NVML sampler and the readers of nvidia-smi logs."""

COUNTER_UNITS = {
    "sm": "%",  # share of time in which any kernel ran
    "sm_active": "%",  # GPM: share of the SMs that were at work
    "sm_occupancy": "%",
    "mem": "%",  # share of time with memory traffic
    "enc": "%",
    "dec": "%",
    "jpg": "%",
    "ofa": "%",
    "memory_used": "MiB",
    "memory_free": "MiB",
    "bar1_used": "MiB",
    "protected_memory_used": "MiB",
    "power": "W",
    "sm_clock": "MHz",
    "mem_clock": "MHz",
    "graphics_clock": "MHz",
    "video_clock": "MHz",
    "fan": "%",
    "temperature": "°C",
    "mem_temperature": "°C",
    "pcie_rx": "MB/s",
    "pcie_tx": "MB/s",
    "pcie_replays": "",
    "ecc_corrected": "",
    "ecc_uncorrected": "",
    "enc_sessions": "",
    "enc_fps": "fps",
    # Each sample is 0 or 100, so the mean is the share of time throttled for that reason.
    "throttle_power": "%",
    "throttle_thermal": "%",
    "throttle_hardware": "%",
}

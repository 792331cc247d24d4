"""Joins CUPTI's devices, whose numbers differ by process, with NVML's, by UUID."""

import uuid
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from streamscope.recording.records import Records, Spool
from streamscope.trace.facts import Device
from streamscope.trace.tables import NONE, Ints

_PROPERTIES = (
    "memory_bytes",
    "sm_count",
    "threads_per_sm",
    "blocks_per_sm",
    "registers_per_sm",
    "shared_bytes_per_sm",
    "copy_engines",
)


def join_devices(spools: Sequence[Spool], sampled: Sequence[Device]) -> tuple[list[Device], list[Ints]]:
    """The devices that the processes used, and for each spool the row of each of its device numbers."""
    indices = {device.uuid: device.index for device in sampled}
    devices: dict[str | int, Device] = {}
    rows = []
    for spool in spools:
        used = np.union1d(spool.contexts["device"], spool.work["device"]).tolist()
        described = {int(record["device"]): _describe(record, spool) for record in spool.devices}
        rows.append(np.full(max(used, default=NONE) + 1, NONE))
        for number in used:
            device = described.get(number, Device(index=number))
            key = device.uuid or number
            if key not in devices:
                taken = {*indices.values(), *(known.index for known in devices.values())}
                spare = number if number not in taken else max(taken) + 1
                devices[key] = replace(device, index=indices.get(device.uuid, spare))
            rows[-1][number] = list(devices).index(key)
    return list(devices.values()), rows


def _describe(record: Records, spool: Spool) -> Device:
    return Device(
        index=int(record["device"]),
        name=spool.texts[record["name"]] or None,
        uuid=f"GPU-{uuid.UUID(bytes=record['uuid'].tobytes())}",
        compute_capability=f"{record['major']}.{record['minor']}",
        **{name: int(record[name]) for name in _PROPERTIES},
    )

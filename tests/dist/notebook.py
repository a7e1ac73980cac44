"""Starts the kernel `traced` as Jupyter would, and runs the cell that is its argument."""

import sys

from jupyter_client.manager import KernelManager

manager = KernelManager(kernel_name="traced", transport="ipc")
manager.start_kernel()
client = manager.client()
client.start_channels()
try:
    client.wait_for_ready()
    client.execute_interactive(sys.argv[1])
finally:
    manager.shutdown_kernel()

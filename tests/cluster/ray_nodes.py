"""A Ray head and two worker nodes. `ray start --address` does not run while Ray is held to loopback."""

import json
import signal
import sys
from pathlib import Path

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    port, process_ids = sys.argv[1:]
    cluster, small = Cluster(), {"node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    cluster.add_node(num_cpus=0, gcs_server_port=int(port), include_dashboard=False, **small)
    nodes = [cluster.add_node(num_cpus=1, num_gpus=1, **small) for _ in range(2)]
    ids = [[one.process.pid for kind in node.all_processes.values() for one in kind] for node in nodes]
    Path(process_ids).write_text(json.dumps(ids) + "\n")
    signal.pause()

"""Show that workers in separate network namespaces give the single-machine model.

Run ``python benchmarks/namespaces.py`` as root, on Linux. The scheduler and this client share one
namespace, each worker has another, and a bridge joins them. The host's own network is untouched.
"""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
from cluster import table
from distributed import Client, LocalCluster

from reweigh.dask import AdaBoostClassifier

N_WORKERS, NETWORK = 4, "10.213.0"


def ip(words: str) -> None:
    """Run the `ip` command."""
    subprocess.run(["ip", *words.split()], check=True)


def lay_out(stack: ExitStack, hub: str) -> None:
    """Make the namespaces, until `stack` closes. Their links and the bridge go with them."""
    for space in [hub, *(f"{hub}-{n}" for n in range(N_WORKERS))]:
        ip(f"netns add {space}")
        stack.callback(ip, f"netns delete {space}")
        ip(f"-n {space} link set lo up")
    ip(f"-n {hub} link add name hub up type bridge")
    ip(f"-n {hub} address add {NETWORK}.1/24 dev hub")
    for n in range(N_WORKERS):
        ip(f"-n {hub} link add name port{n} type veth peer name eth0 netns {hub}-{n}")
        ip(f"-n {hub} link set port{n} master hub up")
        ip(f"-n {hub}-{n} address add {NETWORK}.{n + 2}/24 dev eth0")
        ip(f"-n {hub}-{n} link set eth0 up")


def compare(hub: str) -> None:
    """Fit on 1, 2 and 4 workers, and then with one of those killed."""
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # for the workers to generate the rows
    X, y = table(100_000, np.float64)
    ours, whole = AdaBoostClassifier(n_estimators=50, max_depth=2), X.compute()
    plain, started = ours.to_local().fit(whole, y.compute()), []

    def check(monitor: object = None) -> None:
        ours.fit(X, y, monitor=monitor)
        gap = np.abs(ours.estimator_errors_ - plain.estimator_errors_).max()
        n_other = np.count_nonzero(ours.predict(X).compute() != plain.predict(whole))
        print(
            f"{ours.traffic_['workers']} worker(s), attempt {ours.traffic_['attempts']}: errors "
            f"differ by at most {gap:.1e}, and {n_other} of {len(whole):,} predictions differ"
        )
        assert gap < 1e-9
        assert not n_other

    cluster = LocalCluster(n_workers=0, host=f"{NETWORK}.1", dashboard_address=None)
    with cluster, Client(cluster) as client, ExitStack() as stack:
        for n in range(N_WORKERS):
            worker = f"-m dask worker {cluster.scheduler_address} --host {NETWORK}.{n + 2}"
            command = [*f"ip netns exec {hub}-{n}".split(), sys.executable, *worker.split()]
            command += ["--nthreads", "1", "--no-nanny", "--no-dashboard"]
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            started.append(stack.enter_context(process))
            stack.callback(started[-1].kill)
            if n != 2:
                client.wait_for_workers(n + 1, timeout=60)
                check()
        print("Namespaces:", *client.run(os.readlink, "/proc/self/ns/net").values())
        check(lambda done, _: done == 20 and started[0].send_signal(signal.SIGKILL))
        assert ours.traffic_["attempts"] == 2


if __name__ == "__main__":
    if len(sys.argv) > 1:
        compare(sys.argv[1])
    else:
        name = f"reweigh-{os.getpid()}"
        with ExitStack() as cleanup:
            lay_out(cleanup, name)
            subprocess.run(
                ["ip", "netns", "exec", name, sys.executable, __file__, name], check=True
            )
